"""Regression losses between predicted and target stars."""

from .base import StarLoss
from .circles import ConcentricCircleLoss
from .polygon import CenterDistanceLoss, PolarIoULoss, PolyIoULoss
from .rectangles import ConcentricRectLoss

__all__ = [
    'CenterDistanceLoss',
    'ConcentricCircleLoss',
    'ConcentricRectLoss',
    'PolarIoULoss',
    'PolyIoULoss',
    'StarLoss',
]
