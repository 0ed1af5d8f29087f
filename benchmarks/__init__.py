"""What polygons cost, measured beside the tool that a user would otherwise run."""

import mmcrrs  # noqa: F401  (It must come before MMDetection.)

from .report import ROWS, run_benchmarks

__all__ = ['ROWS', 'run_benchmarks']
