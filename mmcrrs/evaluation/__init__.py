"""Polygon mAP."""

from .metric import PolygonMetric

__all__ = ['PolygonMetric']
