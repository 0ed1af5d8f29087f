"""The pipeline steps that polygons need. Everything between them is MMDetection's own."""

from .affine import CenteredAffine
from .fisheye import RandomFisheye
from .loading import LoadImageFromFile
from .outlines import LoadOutlines, PackPolygonInputs, SampleEqualAngleRays
from .paste import PasteOutlines

__all__ = [
    'CenteredAffine',
    'LoadImageFromFile',
    'LoadOutlines',
    'PackPolygonInputs',
    'PasteOutlines',
    'RandomFisheye',
    'SampleEqualAngleRays',
]
