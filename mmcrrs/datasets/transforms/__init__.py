"""The pipeline steps that polygons need. Everything between them is MMDetection's own."""

from .affine import CenteredAffine
from .fisheye import RandomFisheye
from .loading import LoadImageFromFile
from .outlines import LoadOutlines, PackPolygonInputs, SampleEqualAngleRays

__all__ = [
    'CenteredAffine',
    'LoadImageFromFile',
    'LoadOutlines',
    'PackPolygonInputs',
    'RandomFisheye',
    'SampleEqualAngleRays',
]
