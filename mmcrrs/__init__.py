"""Polygon detection for MMDetection. Importing this registers every part in its registries."""

from .collector import collector_paused
from .version import __version__

with collector_paused(lasting=True):
    from . import compat, config, datasets, engine, evaluation, models, visualization
    from .apis import PolygonInferencer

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
