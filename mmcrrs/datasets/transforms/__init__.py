"""The pipeline steps that polygons need. Everything between them is MMDetection's own."""

from . import faster  # noqa: F401  (It registers its classes.)
from .affine import CenteredAffine
from .crop import ObjectCrop
from .degrade import RandomDegrade
from .fisheye import RandomFisheye
from .loading import LoadImageFromFile
from .outlines import LoadOutlines, PackPolygonInputs, SampleEqualAngleRays

__all__ = [
    'CenteredAffine',
    'LoadImageFromFile',
    'LoadOutlines',
    'ObjectCrop',
    'PackPolygonInputs',
    'RandomDegrade',
    'RandomFisheye',
    'SampleEqualAngleRays',
]
