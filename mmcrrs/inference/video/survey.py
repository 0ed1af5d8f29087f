"""What a video file tells without decoding: its frames, their times, and if a part is missing."""

from contextlib import suppress
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, cast

from ...pixels import check_image_size
from .opening import DEFAULT_FPS, Complaints, opened

if TYPE_CHECKING:
    import av

# Joined broadcast streams restart their clocks. There, a longer step is a joint and not a pause.
_MAX_STREAM_STEP = 10
_TS_PACKET_SIZES = (188, 192, 204)


class Clock:
    """Seconds since the first frame, from timestamps that may be missing or out of order.

    Attributes:
        usual_step: what a frame takes when its timestamp does not tell.
        now: the time of the latest frame.
        joints: how often the timestamps started again.
    """

    def __init__(self, stream: 'av.VideoStream') -> None:
        from av.format import Flags

        self.usual_step = 1 / float(stream.guessed_rate or DEFAULT_FPS)
        self.now, self.joints = -self.usual_step, 0
        self._joinable = stream.container.format.flags & cast(int, Flags.ts_discont.value)
        self._origin: float | None = None

    def advance(self, stamp: float | None) -> float:
        """The time of the next frame."""
        time = expected = self.now + self.usual_step
        if stamp is not None:
            if self._origin is None:
                self._origin = stamp - expected
            time = stamp - self._origin
            if self._joinable and not -self.usual_step < time - self.now <= _MAX_STREAM_STEP:
                self._origin, time, self.joints = stamp - expected, expected, self.joints + 1
        self.now = time if time > self.now else expected
        return self.now


def seconds(ticks: int | None, stream: 'av.stream.Stream') -> float | None:
    return None if ticks is None or not stream.time_base else float(ticks * stream.time_base)


class Survey(NamedTuple):
    """How many frames a file stores to be shown, their seconds, and whether it has lost a part."""

    frames: int
    duration: float
    torn: bool


class _Tally:
    """Adds up a file's packets."""

    def __init__(self, container: 'av.container.InputContainer', stream: 'av.VideoStream') -> None:
        self._container, self._stream, self._clock = container, stream, Clock(stream)
        self._kind = container.format.name.partition(',')[0]
        self.shown = self._stored = self._corrupt = self._position = 0
        self._first, self._last, self._last_step = inf, -inf, 0.0
        self._end_of_all = 0.0

    def add(self, packet: 'av.Packet') -> None:
        start = seconds(packet.pts, packet.stream)
        step = seconds(packet.duration, packet.stream) or 0
        self._end_of_all = max(self._end_of_all, (start or 0) + step)
        if packet.stream_index != self._stream.index or not packet.size:
            return
        self._stored += 1
        self._corrupt += packet.is_corrupt
        self._position = packet.pos or self._position
        if not packet.is_discard:  # A trim keeps frames only to decode others.
            self.shown += 1
            self._clock.advance(seconds(packet.dts, self._stream))
            if start is not None:
                self._first = min(self._first, start)
                if start > self._last:
                    self._last, self._last_step = start, step

    def duration(self) -> float:
        step, span = self._last_step or self._clock.usual_step, self._last - self._first
        if self._kind not in ('mov', 'matroska') or span < 0:
            return max(self._clock.now, 0) + self._clock.usual_step
        # With B-frames, MP4 states each duration for the order of decoding, so `step` may overrun.
        left = (self._container.duration or 0) / 1e6 - span
        return span + (left if 0 < left < step else step)

    def torn(self, complaints: Complaints) -> bool:
        """FFmpeg takes a cut for the end, so what it found is held against what the file states."""
        if complaints.errors:
            return True
        if self._kind == 'mpegts':
            # Its packets have one size and are numbered. A joint breaks the count as a loss does.
            rest = (self._container.size or 0) - self._position
            return self._corrupt > self._clock.joints or all(rest % n for n in _TS_PACKET_SIZES)
        if self._corrupt:
            return True
        if self._kind in ('mov', 'avi'):
            return self._stored < sum(entry.size > 0 for entry in self._stream.index_entries)
        if self._kind in ('asf', 'flv') and not complaints.guessed_duration:
            stated = (self._container.duration or 0) / 1e6
            return stated - self._end_of_all > 1 + self._clock.usual_step
        return False


def survey(path: Path) -> Survey:
    """Read through a file's packets."""
    import av

    complaints = Complaints()
    with opened(path, complaints) as (container, stream):
        if stream.codec_context.width:
            check_image_size(stream.codec_context.width, stream.codec_context.height)
        if container.format.name.startswith('mov'):
            complaints.errors.clear()  # Cameras leave harmless faults in its header.
        tally = _Tally(container, stream)
        # Decoding also meets a fault that ends the reading, and reports it.
        with complaints.noted(), suppress(av.FFmpegError):
            for packet in container.demux():
                tally.add(packet)
        return Survey(tally.shown, tally.duration(), tally.torn(complaints))
