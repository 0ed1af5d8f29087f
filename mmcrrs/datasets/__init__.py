"""Datasets and transforms."""

from .base import PolygonDataset
from .coco import CocoPolygonDataset
from .mosaic import with_mosaic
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
    'with_mosaic',
]
