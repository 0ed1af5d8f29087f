"""Datasets and transforms. The modules that only read files need no torch."""

from ..lazy import on_first_use

_MODULES = dict(
    CenteredAffine='transforms',
    CocoPolygonDataset='coco',
    LoadOutlines='transforms',
    PackPolygonInputs='transforms',
    PolygonDataset='base',
    RandomFisheye='transforms',
    SampleEqualAngleRays='transforms',
    WoodScapeDataset='woodscape',
)
__all__ = list(_MODULES)
__getattr__ = on_first_use(__name__, _MODULES)
