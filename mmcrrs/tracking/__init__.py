"""Tracks and counts. Nothing here needs torch or OpenMMLab."""

from ..lazy import on_first_use

_MODULES = dict(
    CountWriter='reports',
    Counter='counting',
    Ignore='ignoring',
    Regions='regions',
    Tracker='tracker',
    track_file='saved',
)
__all__ = list(_MODULES)
__getattr__ = on_first_use(__name__, _MODULES)
