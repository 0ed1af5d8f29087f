"""The outline type that rides through MMDetection's transforms."""

from .outlines import Outlines

__all__ = ['Outlines']
