"""Reading a video file, a frame at a time."""

from collections.abc import Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ...errors import InputError, naming
from ...pixels import MAX_IMAGE_PIXELS
from .display import Display
from .opening import DEFAULT_FPS, opened
from .survey import Clock, seconds, survey

if TYPE_CHECKING:
    import av

# These mark a frame in which they paint over damage. Other decoders must be told to fail on it,
# and these would then fail on the first frames of a clean trim too.
_MARKING_CODECS = ('h264', 'mpeg1video', 'mpeg2video')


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
            clock, display = Clock(stream), Display(stream)
            # These store the order of decoding only, and FFmpeg's guess at the other can be wrong.
            unordered = container.format.name in ('avi', 'asf')
            # Seeking cannot tell a frame's number, so the frames before `start` are decoded too.
            for frame in self._decode(container, stream):
                time = clock.advance(seconds(frame.dts if unordered else frame.pts, stream))
                self._decoded += 1
                if self._decoded > start:
                    yield display(frame), time
            if not self._decoded:
                raise InputError('cut short or damaged: no frame could be decoded')

    def _decode(
        self, container: 'av.container.InputContainer', stream: 'av.VideoStream'
    ) -> Iterator['av.VideoFrame']:
        """Every frame that can be decoded, also after a damaged one."""
        import av

        decoder, begun = stream.codec_context, False
        checks = 'crccheck' if decoder.name in _MARKING_CODECS else 'crccheck+explode'
        decoder.options = dict(err_detect=checks, max_pixels=str(MAX_IMAGE_PIXELS))
        decoder.thread_count = 1  # Threads lose the errors of the last frames.

        def decode(packet: 'av.Packet | None') -> list['av.VideoFrame']:
            try:
                frames = decoder.decode(packet)
            except av.FFmpegError:
                self._damaged |= begun
                return []
            self._damaged |= begun and any(frame.is_corrupt for frame in frames)
            return frames

        try:
            for packet in container.demux(stream):
                # A recording may open between key frames, with packets that nothing can decode.
                begun |= packet.is_keyframe
                if packet.size:
                    yield from decode(packet)
        except av.FFmpegError:
            self._damaged = True
        yield from decode(None)

    def shortfall(self) -> str | None:
        """After reading: a message if the file is cut short or damaged."""
        if not (self._torn or self._damaged):
            return None
        cause = 'part of the file is missing or broken' if self._torn else 'some frames are broken'
        return f'{self._name}: cut short or damaged: {cause}; {self._decoded} could be decoded'
