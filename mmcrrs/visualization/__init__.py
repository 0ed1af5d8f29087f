"""Pictures of polygons. `drawing` needs no torch."""

from ..lazy import on_first_use
from .drawing import class_colours, draw_polygons

__all__ = ['class_colours', 'draw_polygons']
__getattr__ = on_first_use(__name__, dict(PolygonVisualizer='visualizer'))
