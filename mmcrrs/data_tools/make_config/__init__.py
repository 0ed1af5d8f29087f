"""A short child config that trains a polygon or box model on a COCO file."""

from .job import make_config

__all__ = ['make_config']
