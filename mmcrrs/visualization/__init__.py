"""Pictures of polygons."""

from .drawing import class_colours, draw_polygons
from .visualizer import PolygonVisualizer

__all__ = ['PolygonVisualizer', 'class_colours', 'draw_polygons']
