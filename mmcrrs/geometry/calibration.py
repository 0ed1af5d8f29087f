"""Where 0.1.0's docs import `read_lens` from. Its home is `mmcrrs.cameras.calibration`."""

from ..cameras.calibration import read_lens

__all__ = ['read_lens']
