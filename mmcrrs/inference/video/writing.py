"""Writing a video, a frame at a time."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ...errors import InputError
from ...files import atomic_path

if TYPE_CHECKING:
    import av

_TICKS_A_SECOND = 90_000


class _Encoder:
    """Appends BGR frames to a container, as the kind of H.264 that browsers play."""

    def __init__(
        self, container: 'av.container.OutputContainer', fps: float, times: Sequence[float]
    ) -> None:
        self._container, self._fps, self._times = container, fps, times
        self._count, self._last_tick = 0, -1
        rate = Fraction(fps).limit_denominator(10_000)
        # Without B-frames the last packet is the last frame, whose duration ends the video.
        options = dict(crf='20', preset='veryfast', bf='0', colorspace='smpte170m')
        self._stream = container.add_stream('libx264', rate, options)
        self._stream.pix_fmt = 'yuv420p'
        self._stream.codec_context.time_base = Fraction(1, _TICKS_A_SECOND)

    def _next_tick(self) -> int:
        seconds = self._times[self._count] if self._times else self._count / self._fps
        return max(round(seconds * _TICKS_A_SECOND), self._last_tick + 1)

    def write(self, image: np.ndarray) -> None:
        import av

        # The pixel format takes even sizes only.
        image = np.pad(image, [(0, side % 2) for side in image.shape[:2]] + [(0, 0)], 'edge')
        if not self._count:
            self._stream.height, self._stream.width = image.shape[:2]
        frame = av.VideoFrame.from_ndarray(image, format='bgr24')
        frame.pts = self._last_tick = self._next_tick()
        frame.time_base = Fraction(1, _TICKS_A_SECOND)
        self._container.mux(self._stream.encode(frame))
        self._count += 1

    def finish(self) -> None:
        if not self._count:
            raise InputError('a video needs at least one frame')
        packets = self._stream.encode(None)
        packets[-1].duration = self._next_tick() - self._last_tick
        self._container.mux(packets)
        self._container.close()


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    import av

    try:
        yield
    except av.FFmpegError as error:
        raise InputError(f'{path}: cannot write this video: {error.strerror}') from error


@contextmanager
def video_writer(
    path: Path, fps: float, times: Sequence[float] = ()
) -> Iterator[Callable[[np.ndarray], None]]:
    """A function that appends a BGR frame to an MP4 file, which appears once it is complete.

    Args:
        path: the file to write.
        fps: frames a second.
        times: a `VideoReader`'s, to keep a variable rate. It may grow while frames are written.
    """
    import av

    def write(image: np.ndarray) -> None:
        with _writing(path):
            encoder.write(image)

    with atomic_path(path) as partial:
        # Absolute, so that FFmpeg takes no part of the name for a protocol.
        container = av.open(str(partial.absolute()), 'w', 'mp4', {'movflags': '+faststart'})
        try:
            encoder = _Encoder(container, fps, times)
            yield write
            with _writing(path):
                encoder.finish()
        finally:
            with suppress(av.FFmpegError):  # It would hide the error that ended the writing.
                container.close()
