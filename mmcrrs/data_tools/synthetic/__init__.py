"""Seeded, synthetic street scenes seen through WoodScape's lens, written in WoodScape's layout.

A scene is vector art: flat drawings (`sprites`) stand in a 3D street (`street`, `scene`) and are
projected by a `camera`. The picture (`painting`) and the labels (`labels`) come from the same
polygons, so they agree at any size.
"""

from .writer import write_dataset

__all__ = ['write_dataset']
