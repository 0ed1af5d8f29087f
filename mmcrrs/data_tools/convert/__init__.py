"""Other annotation formats, converted to COCO's."""

from .conversion import KINDS, Summary, convert_dataset

__all__ = ['KINDS', 'Summary', 'convert_dataset']
