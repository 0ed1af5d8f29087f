"""Outlines from boxes, drawn by SAM 2.1."""

from .job import Outlining, outline_boxes

__all__ = ['Outlining', 'outline_boxes']
