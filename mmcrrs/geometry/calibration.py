"""A documented name of `mmcrrs.cameras.calibration`."""

from ..cameras.calibration import read_lens

__all__ = ['read_lens']
