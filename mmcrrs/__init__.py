"""Polygon detection for MMDetection. Importing this registers every part in its registries."""

from . import compat, config, datasets, engine, evaluation, models, visualization
from .apis import PolygonInferencer
from .version import __version__

__all__ = [
    'PolygonInferencer',
    '__version__',
    'compat',
    'config',
    'datasets',
    'engine',
    'evaluation',
    'models',
    'visualization',
]
