"""Videos in and out."""

from .reading import VIDEO_SUFFIXES, VideoReader
from .writing import video_writer

__all__ = ['VIDEO_SUFFIXES', 'VideoReader', 'video_writer']
