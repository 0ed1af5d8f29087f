"""Polygon mAP, and HOTA and IDF1. `tracks` and `identity` need no torch."""

from ..lazy import on_first_use

__all__ = ['PolygonMetric']
__getattr__ = on_first_use(__name__, dict(PolygonMetric='metric'))
