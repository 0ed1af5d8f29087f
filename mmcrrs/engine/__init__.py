"""The runner and its hooks."""

from ..compat import amp, checkpoint_saving  # noqa: F401  (They register classes for configs.)
from .dwa import DynamicWeightAverage
from .hooks import DWAHook, MosaicOffHook
from .runner import PolygonRunner

__all__ = ['DWAHook', 'DynamicWeightAverage', 'MosaicOffHook', 'PolygonRunner']
