"""Videos in and out, a frame at a time."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np

from ..errors import InputError, naming
from ..files import atomic_path
from ..pixels import check_image_size

VIDEO_SUFFIXES = ('.mp4', '.m4v', '.mov', '.avi', '.mkv', '.webm', '.mpg', '.mpeg', '.wmv', '.ts')
DEFAULT_FPS = 25.0
# Only AVI states its frames exactly. Other containers give a duration, which sound can lengthen.
LENGTH_SLACK_SECONDS = 0.25


def _ffmpeg_name(path: Path) -> str:
    """Absolute, so that FFmpeg takes no part of it for a protocol, and UTF-8, as OpenCV needs."""
    return str(path.absolute()).encode().decode()


class VideoReader:
    """The frames of a video file.

    Attributes:
        fps: frames a second.
        length: how many frames its header states, or None.
        frames_read: how many have been decoded.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.frames_read = path, 0
        with naming(path):
            self._capture = cv2.VideoCapture(_ffmpeg_name(path), cv2.CAP_FFMPEG)
            if not self._capture.isOpened():
                raise InputError('not a video, or cut short')
            sides = cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT
            check_image_size(*(int(self._capture.get(side)) for side in sides))
        fps, length = (self._capture.get(p) for p in (cv2.CAP_PROP_FPS, cv2.CAP_PROP_FRAME_COUNT))
        self.fps = fps if 0 < fps < math.inf else DEFAULT_FPS
        self.length = int(length) if 0 < length < math.inf else None

    def __iter__(self) -> Iterator[np.ndarray]:
        try:
            while (frame := self._capture.read()[1]) is not None:
                self.frames_read += 1
                yield frame
        finally:
            self._capture.release()
        if not self.frames_read:
            raise InputError(f'{self.path}: no frame could be decoded')

    def shortfall(self) -> str | None:
        """After reading: a message if the video ended early, which OpenCV reports as its end."""
        slack = 0 if self.path.suffix.lower() == '.avi' else LENGTH_SLACK_SECONDS * self.fps
        if self.length is None or self.frames_read >= self.length - slack:
            return None
        return (
            f'{self.path}: cut short or damaged: its header states {self.length} frames, and '
            f'{self.frames_read} could be decoded'
        )


@contextmanager
def video_writer(path: Path, fps: float) -> Iterator[Callable[[np.ndarray], None]]:
    """A function that appends a frame to an MP4 file, which appears once it is complete."""
    writer, frames = cv2.VideoWriter(), 0

    def write(frame: np.ndarray) -> None:
        nonlocal frames
        # The codec takes even sizes only, and OpenCV would crop.
        frame = np.pad(frame, [(0, side % 2) for side in frame.shape[:2]] + [(0, 0)], 'edge')
        codec, size = cv2.VideoWriter.fourcc(*'mp4v'), (frame.shape[1], frame.shape[0])
        if not frames and not writer.open(name, cv2.CAP_FFMPEG, codec, fps, size):
            raise InputError(f'{path}: OpenCV cannot write this video; try --no-pictures')
        writer.write(frame)
        frames += 1

    with atomic_path(path) as partial:
        with naming(path):
            name = _ffmpeg_name(partial)
        try:
            yield write
        finally:
            writer.release()
        # OpenCV's writer reports no errors, not even a full disk.
        if cv2.VideoCapture(name, cv2.CAP_FFMPEG).get(cv2.CAP_PROP_FRAME_COUNT) != frames:
            raise InputError(f'{path}: not every frame was written; is the disk full?')
