"""Modules that correct the head's stars."""

from .contour import ContourRefiner
from .ray import RayRefiner

__all__ = ['ContourRefiner', 'RayRefiner']
