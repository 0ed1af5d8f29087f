"""Training, testing and inference from Python."""

from .running import load_config, parse_options, run_test, run_training

__all__ = ['load_config', 'parse_options', 'run_test', 'run_training']
