"""What polygons cost, measured beside the tool that a user would otherwise run."""

from .report import ROWS, run_benchmarks

__all__ = ['ROWS', 'run_benchmarks']
