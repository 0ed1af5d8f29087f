"""Importing this registers every part in MMDetection's registries. `compat` must come first."""

from . import compat, config, engine, models
from .datasets import coco, mixing, transforms, woodscape
from .evaluation import metric
from .visualization import visualizer

__all__ = [
    'coco',
    'compat',
    'config',
    'engine',
    'metric',
    'mixing',
    'models',
    'transforms',
    'visualizer',
    'woodscape',
]
