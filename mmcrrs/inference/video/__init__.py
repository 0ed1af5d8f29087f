"""Video files, cameras and streams in, and videos out."""

from .addresses import is_live
from .live import LiveReader
from .opening import is_video
from .reading import VideoReader
from .writing import VideoWriter, stored_frames

__all__ = ['LiveReader', 'VideoReader', 'VideoWriter', 'is_live', 'is_video', 'stored_frames']
