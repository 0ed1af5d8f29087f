"""Datasets and transforms."""

from . import mixing  # noqa: F401  (It registers its class.)
from .base import PolygonDataset
from .coco import CocoPolygonDataset
from .transforms import (
    CenteredAffine,
    LoadOutlines,
    PackPolygonInputs,
    RandomFisheye,
    SampleEqualAngleRays,
)
from .woodscape import WoodScapeDataset

__all__ = [
    'CenteredAffine',
    'CocoPolygonDataset',
    'LoadOutlines',
    'PackPolygonInputs',
    'PolygonDataset',
    'RandomFisheye',
    'SampleEqualAngleRays',
    'WoodScapeDataset',
]
