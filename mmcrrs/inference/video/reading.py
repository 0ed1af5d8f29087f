"""Reading a video file, a frame at a time."""

from collections.abc import Generator
from pathlib import Path

import numpy as np

from ...errors import InputError, naming
from .decoding import Decoder
from .display import Display
from .opening import DEFAULT_FPS, opened
from .survey import Clock, seconds, survey


class VideoReader:
    """The frames of a video file, as a player shows them.

    Args:
        path: the file.
        name: what messages call it, if not its path.

    Attributes:
        fps: the mean of its frames a second.
        length: how many frames it stores to be shown.
    """

    def __init__(self, path: str | Path, name: str = '') -> None:
        self.path, self._name = Path(path), name or str(path)
        with naming(self._name):
            self.length, duration, self._torn = survey(self.path)
        self.fps = self.length / duration or DEFAULT_FPS
        self._decoded, self._damaged = 0, False

    def frames(self, start: int = 0) -> Generator[tuple[np.ndarray, float], None, None]:
        """Each frame from number `start` on: its BGR pixels, and its seconds after frame 0."""
        self._decoded = 0
        with naming(self._name), opened(self.path) as (container, stream):
            clock, display, decoder = Clock(stream), Display(stream), Decoder(stream)
            # These store the order of decoding only, and FFmpeg's guess at the other can be wrong.
            unordered = container.format.name in ('avi', 'asf')
            # Seeking cannot tell a frame's number, so the frames before `start` are decoded too.
            for frame in decoder.frames(container.demux(stream)):
                time = clock.advance(seconds(frame.dts if unordered else frame.pts, stream))
                self._decoded += 1
                if self._decoded > start:
                    yield display(frame), time
            self._damaged = decoder.damaged
            if not self._decoded:
                raise InputError('cut short or damaged: no frame could be decoded')

    def shortfall(self) -> str | None:
        """After reading: a message if the file is cut short or damaged."""
        if not (self._torn or self._damaged):
            return None
        cause = 'part of the file is missing or broken' if self._torn else 'some frames are broken'
        return f'{self._name}: cut short or damaged: {cause}; {self._decoded} could be decoded'
