"""What is in a config's data, what is wrong with it, and how well polygons can fit it."""

from .report import Inspection, inspect_dataset

__all__ = ['Inspection', 'inspect_dataset']
