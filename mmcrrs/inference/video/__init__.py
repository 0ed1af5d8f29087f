"""Video files, cameras and streams in, and videos out."""

from .addresses import is_live
from .live import LiveReader
from .opening import is_video
from .reading import VIDEO_SUFFIXES, VideoReader
from .writing import VideoWriter, stored_frames, video_writer

__all__ = [
    'VIDEO_SUFFIXES',
    'LiveReader',
    'VideoReader',
    'VideoWriter',
    'is_live',
    'is_video',
    'stored_frames',
    'video_writer',
]
