"""Frames in, and a fragmented MP4 out: a header, and then parts that each stand whole."""

import io
import weakref
from collections.abc import Iterable, Iterator
from fractions import Fraction
from time import monotonic
from types import SimpleNamespace
from typing import TYPE_CHECKING

import cv2
import numpy as np

if TYPE_CHECKING:
    import av

# A fragment ends after this many seconds of work, or at this many frames. One for each frame would
# lose less, but FFmpeg's time to read a frame grows with the number of fragments.
FRAGMENT_SECONDS, _FRAGMENT_FRAMES = 2.0, 250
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
# A muxer ends a fragment on demand only by closing, so each fragment has a muxer of its own, which
# these options make go on from the one before.
_MP4 = {
    'movflags': 'empty_moov+default_base_moof+frag_custom+frag_discont+skip_trailer',
    'avoid_negative_ts': 'disabled',
    'use_editlist': '0',
    'flush_packets': '1',
}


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


def _muxer(into: io.BytesIO, **options: str) -> 'av.container.OutputContainer':
    """It writes to memory, since FFmpeg's callbacks would swallow a Ctrl-C or a disk's error."""
    import av

    return av.open(SimpleNamespace(write=into.write), 'w', 'mp4', _MP4 | options)


class Fragments:
    """Encodes frames as H.264. The methods return the bytes that are due, which may be none.

    Attributes:
        header: how the file starts.
    """

    def __init__(self, width: int, height: int, fps: float) -> None:
        self._size = width, height = width + width % 2, height + height % 2
        container = _muxer(header := io.BytesIO())
        weakref.finalize(self, container.close)  # PyAV 17 aborts if the collector closes it.
        rate = Fraction(fps).limit_denominator(10_000)
        self._stream = container.add_stream(
            'libx264', rate, _H264, time_base=_TICK, width=width, height=height
        )
        container.start_encoding()
        self.header = header.getvalue()
        self._waiting: list[av.Packet] = []
        self._shortest_step = min(max(round(1 / fps / _TICK), 1), _MAX_STEP)
        self._last_tick, self._skipped, self._number, self._due = -1, 0, 0, 0.0

    def copy(self, packets: Iterable['av.Packet'], stream: 'av.VideoStream') -> Iterator[bytes]:
        """Take over frames of another MP4, and have the next frame push out the last of them."""
        from av.bitstream import BitStreamFilterContext

        as_encoded = BitStreamFilterContext('h264_mp4toannexb', stream)
        for packet in packets:
            tick = round((packet.pts or 0) * packet.time_base / _TICK)
            (copy,) = as_encoded.filter(packet)
            yield self._add(copy, tick)
        self._due = 0

    def encode(self, image: np.ndarray, time: float) -> bytes:
        """Add a BGR frame. The first one is at time 0, and each is later than the one before."""
        import av

        image = np.ascontiguousarray(_fitted(image, *self._size))
        frame = av.VideoFrame.from_numpy_buffer(image, format='bgr24')
        frame = frame.reformat(format='yuv420p', threads=1)
        tick = round(time / _TICK) - self._skipped
        latest = self._last_tick + _MAX_STEP if self._last_tick >= 0 else 0
        self._skipped += max(tick - latest, 0)
        frame.pts, frame.time_base = min(max(tick, self._last_tick + 1), latest), _TICK
        (packet,) = self._stream.encode(frame)
        return self._add(packet, frame.pts)

    def end(self) -> bytes:
        """The frames that are still waiting."""
        self._waiting[-1].duration = self._shortest_step
        return self._fragment()

    def _add(self, packet: 'av.Packet', tick: int) -> bytes:
        """A frame waits at least for the next one, which tells its duration."""
        data = b''
        if self._waiting:
            self._waiting[-1].duration = step = tick - self._last_tick
            self._shortest_step = min(self._shortest_step, step)
            if monotonic() >= self._due or len(self._waiting) == _FRAGMENT_FRAMES:
                data = self._fragment()
        packet.time_base = _TICK
        packet.pts = packet.dts = self._last_tick = tick
        self._waiting.append(packet)
        return data

    def _fragment(self) -> bytes:
        self._number, self._due = self._number + 1, monotonic() + FRAGMENT_SECONDS
        with _muxer(data := io.BytesIO(), fragment_index=str(self._number)) as container:
            stream = container.add_stream_from_template(self._stream, opaque=True)
            stream.time_base = _TICK
            container.start_encoding()
            header_size = data.tell()
            for packet in self._waiting:
                packet.stream = stream
                container.mux(packet)
        self._waiting.clear()
        return data.getvalue()[header_size:]
