"""Importing this registers every part in MMDetection's registries. `compat` must come first."""

from . import compat, config, datasets, engine, evaluation, models
from .visualization import visualizer

__all__ = ['compat', 'config', 'datasets', 'engine', 'evaluation', 'models', 'visualizer']
