"""The head, its assigner and its losses."""

from . import losses
from .assigner import PolygonSimOTAAssigner
from .backbones import HubBackbone, PatchNeck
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
from .refiners import ContourRefiner, RayRefiner

__all__ = [
    'CenterDistanceLoss',
    'ConcentricCircleLoss',
    'ConcentricRectLoss',
    'ContourRefiner',
    'HubBackbone',
    'IsotropicBatchResize',
    'MultiPointYOLOXHead',
    'PatchNeck',
    'PolarIoULoss',
    'PolyIoULoss',
    'PolygonSimOTAAssigner',
    'RayRefiner',
    'StarLoss',
    'losses',
]
