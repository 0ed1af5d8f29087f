"""The head, its assigner and its losses."""

from . import losses
from .assigner import PolygonSimOTAAssigner
from .batch_resize import IsotropicBatchResize
from .head import MultiPointYOLOXHead
from .losses import (
    CenterDistanceLoss,
    ConcentricCircleLoss,
    ConcentricRectLoss,
    PolarIoULoss,
    PolyIoULoss,
    StarLoss,
)
from .refiner import RayRefiner

__all__ = [
    'CenterDistanceLoss',
    'ConcentricCircleLoss',
    'ConcentricRectLoss',
    'IsotropicBatchResize',
    'MultiPointYOLOXHead',
    'PolarIoULoss',
    'PolyIoULoss',
    'PolygonSimOTAAssigner',
    'RayRefiner',
    'StarLoss',
    'losses',
]
