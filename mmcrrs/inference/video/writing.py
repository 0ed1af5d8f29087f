"""Writing a video that opens however the run ends."""

import io
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from fractions import Fraction
from itertools import islice
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, BinaryIO

import cv2
import numpy as np

from ...errors import InputError, naming
from ...files import atomic_path
from .opening import opened

if TYPE_CHECKING:
    import av

_TICK = Fraction(1, 90_000)
# A frame's duration has 31 bits, so a pause of more than 6 hours is cut to that.
_MAX_STEP = int(6 * 3600 / _TICK)
# Without B-frames or a look ahead, a frame leaves the encoder at once and needs no later one. Each
# key frame repeats the headers, so that another run's frames can follow it. With CABAC and
# deblocking put back, the quickest preset gives about as good a file as slower ones.
_H264 = {
    'preset': 'ultrafast',
    'tune': 'zerolatency',
    'crf': '22',
    'colorspace': 'smpte170m',
    'x264-params': 'repeat-headers=1:cabac=1:deblock=0,0',
}
# Each frame is a fragment, written when the next frame tells its duration. The trailer would list
# them all, and so need memory for each.
_FRAGMENTS = {
    'movflags': 'empty_moov+frag_every_frame+default_base_moof+skip_trailer',
    'flush_packets': '1',
}
# Up to this size, closing copies the fragments into a plain MP4, in which every player can seek.
_MAX_PLAIN_BYTES, _MAX_PLAIN_FRAMES = 2 << 30, 200_000


def _whole_packets(stream: 'av.VideoStream') -> Iterator['av.Packet']:
    """A written file's frames, up to where it is torn."""
    import av

    with suppress(av.FFmpegError):
        for packet in stream.container.demux(stream):  # type: ignore[union-attr]
            # H.264 never ends a frame with a zero, and a power cut can leave a file's end blank.
            if not packet.size or packet.is_corrupt or not memoryview(packet)[-1]:
                return
            yield packet


def stored_frames(path: str | Path) -> int:
    """How many whole frames a `VideoWriter`'s file holds: 0 if it is missing or does not open."""
    try:
        with opened(Path(path)) as (_, stream):
            return sum(1 for _ in _whole_packets(stream))
    except (InputError, FileNotFoundError):
        return 0


def _fitted(image: np.ndarray, width: int, height: int) -> np.ndarray:
    """The image at an even size: with an odd edge doubled, or else scaled between black bars."""
    rows, columns = image.shape[:2]
    if (columns, rows) == (width, height):
        return image
    if (columns + columns % 2, rows + rows % 2) == (width, height):
        return cv2.copyMakeBorder(image, 0, rows % 2, 0, columns % 2, cv2.BORDER_REPLICATE)
    scale = min(width / columns, height / rows)
    columns, rows = max(round(columns * scale), 1), max(round(rows * scale), 1)
    left, top = (width - columns) // 2, (height - rows) // 2
    fitted = np.zeros((height, width, 3), np.uint8)
    fitted[top : top + rows, left : left + columns] = cv2.resize(
        image, (columns, rows), interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    )
    return fitted


class _Fragments:
    """Encodes frames, and gives the bytes of a fragmented MP4 of them."""

    def __init__(self, width: int, height: int, fps: float) -> None:
        import av
        from av.video.reformatter import VideoReformatter

        # FFmpeg writes to memory, since its callbacks would swallow a Ctrl-C or a disk's error.
        self._bytes = io.BytesIO()
        self._container = av.open(SimpleNamespace(write=self._bytes.write), 'w', 'mp4', _FRAGMENTS)
        rate = Fraction(fps).limit_denominator(10_000)
        self._size = width, height = width + width % 2, height + height % 2
        self._stream = self._container.add_stream(
            'libx264', rate, _H264, time_base=_TICK, width=width, height=height
        )
        weakref.finalize(self, self._container.close)  # PyAV 17 aborts if the collector does it.
        self._converter = VideoReformatter()
        self._step = min(max(round(1 / fps / _TICK), 1), _MAX_STEP)
        self._last_tick: int | None = None
        self._skipped = 0

    def _take(self) -> bytes:
        data = self._bytes.getvalue()
        self._bytes.seek(0)
        self._bytes.truncate()
        return data

    def _mux(self, packets: list['av.Packet']) -> bytes:
        for packet in packets:
            tick = round(packet.pts * packet.time_base / _TICK)
            if self._last_tick is not None:
                self._step = min(self._step, tick - self._last_tick)
            packet.stream, packet.time_base = self._stream, _TICK
            packet.pts = packet.dts = self._last_tick = tick
            packet.duration = self._step  # It holds for the last frame only.
            self._container.mux(packet)
        return self._take()

    def copy(self, stream: 'av.VideoStream', count: int) -> Iterator[bytes]:
        """Take over the first frames of a written file."""
        from av.bitstream import BitStreamFilterContext

        as_encoded = BitStreamFilterContext('h264_mp4toannexb', stream)
        for packet in islice(_whole_packets(stream), count):
            (copy,) = as_encoded.filter(packet)
            copy.time_base = stream.time_base
            yield self._mux([copy])

    def encode(self, image: np.ndarray, time: float) -> bytes:
        import av

        image = np.ascontiguousarray(_fitted(image, *self._size))
        frame = av.VideoFrame.from_numpy_buffer(image, format='bgr24')
        frame = self._converter.reformat(frame, format='yuv420p', threads=1)
        tick = round(time / _TICK) - self._skipped
        latest = 0 if self._last_tick is None else self._last_tick + _MAX_STEP
        self._skipped += max(tick - latest, 0)
        frame.pts = 0 if self._last_tick is None else min(max(tick, self._last_tick + 1), latest)
        frame.time_base = _TICK
        return self._mux(self._stream.encode(frame))

    def end(self) -> bytes:
        self._container.close()
        return self._take()


class VideoWriter:
    """Appends frames to an MP4 file, as the kind of H.264 that browsers play.

    If the process is killed, the file holds every frame but the last one written. An earlier file
    is untouched until the first frame is written.

    Args:
        path: the file to write.
        fps: the usual number of frames a second.
        keep: go on after this many frames of the file that is there.

    Attributes:
        count: how many frames it has, with those kept.
    """

    def __init__(self, path: str | Path, fps: float, keep: int = 0) -> None:
        self.path, self.count = Path(path), keep
        self._fps, self._closed = fps, False
        self._fragments: _Fragments | None = None
        self._file: BinaryIO | None = None
        if keep and (stored := stored_frames(path)) < keep:
            raise InputError(f'{path}: cannot go on after {keep} frames, as it holds {stored}')

    def write(self, image: np.ndarray, time: float) -> None:
        """Append a BGR frame, shown `time` seconds after the first. It is fitted to that one."""
        if self._closed:
            raise ValueError(f'{self.path} is closed')
        with self._writing():
            if self._fragments is None:
                self._begin(image.shape[1::-1], lambda fragments: fragments.encode(image, time))
            else:
                self._append(self._fragments.encode(image, time))
        self.count += 1

    def close(self) -> None:
        """Write the last frame, and finish the file."""
        if self._closed or not self.count:
            self._closed = True
            return
        with self._writing():
            if self._fragments is None:
                self._begin((0, 0), _Fragments.end)
            else:
                self._append(self._fragments.end())
            self._stop()
            if self.count <= _MAX_PLAIN_FRAMES and self.path.stat().st_size <= _MAX_PLAIN_BYTES:
                _make_plain(self.path)

    def _begin(self, size: tuple[int, ...], then: Callable[[_Fragments], bytes]) -> None:
        """Replace the file, once what follows the kept frames has pushed the last of them out."""
        with atomic_path(self.path) as partial, partial.open('wb') as file:
            if self.count:
                with opened(self.path) as (_, stream):
                    codec = stream.codec_context
                    fragments = _Fragments(codec.width, codec.height, self._fps)
                    file.writelines(fragments.copy(stream, self.count))
            else:
                fragments = _Fragments(size[0], size[1], self._fps)
            file.write(then(fragments))
        self._file, self._fragments = self.path.open('ab'), fragments

    def _append(self, data: bytes) -> None:
        assert self._file is not None
        self._file.write(data)
        self._file.flush()

    def _stop(self) -> None:
        self._closed = True
        if self._file is not None:
            self._file.close()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """Name the file in an error, after which nothing more is added to its torn end."""
        import av

        with naming(f'{self.path}: cannot write this video'):
            try:
                yield
            except (OSError, av.FFmpegError) as error:
                with suppress(OSError):
                    self._stop()
                raise InputError(error.strerror) from error


def _make_plain(path: Path) -> None:
    """Copy a fragmented file into a plain one. Where the disk has no room, it stays as it is."""
    import av

    # The name is absolute, so that FFmpeg takes no part of it for a protocol.
    with (
        suppress(OSError, av.FFmpegError),
        atomic_path(path) as partial,
        opened(path) as (_, stream),
        av.open(str(partial.absolute()), 'w', 'mp4', {'movflags': 'faststart'}) as plain,
    ):
        copy = plain.add_stream_from_template(stream)
        for packet in _whole_packets(stream):
            packet.stream = copy
            plain.mux(packet)


@contextmanager
def video_writer(
    path: Path, fps: float, times: Sequence[float] = ()
) -> Iterator[Callable[[np.ndarray], None]]:
    """A function that appends a BGR frame to an MP4 file."""
    writer = VideoWriter(path, fps)
    try:
        yield lambda image: writer.write(
            image, times[writer.count] if times else writer.count / fps
        )
    finally:
        writer.close()
