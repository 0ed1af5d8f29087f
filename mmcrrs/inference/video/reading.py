"""Reading a video, a frame at a time."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ...errors import InputError, naming
from ...pixels import MAX_IMAGE_PIXELS, check_image_size
from .containers import is_whole

if TYPE_CHECKING:
    import av

# fmt: off
VIDEO_SUFFIXES = (
    '.mp4', '.m4v', '.mov', '.avi', '.mkv', '.webm', '.wmv',
    '.mpg', '.mpeg', '.ts', '.mts', '.m2ts',
)
# fmt: on
DEFAULT_FPS = 25.0
# FFmpeg picks a format by content, and some formats are lists of other files or URLs. These hold
# their own frames, and with no protocol allowed they have nothing to read but the open file.
_ONLY_THIS_FILE = {
    'format_whitelist': 'mov,matroska,avi,mpegts,mpeg,asf,flv,ogg,h264,hevc,m4v,mpegvideo,mjpeg',
    'protocol_whitelist': 'none',
}
# Joined MPEG streams restart their clocks. There, a step of more seconds is a joint, not a pause.
_MAX_STREAM_STEP = 10
_STREAMS = ('mpegts', 'mpeg')
# These mark a frame in which they paint over damage. Other decoders must be told to fail on it,
# and these would then fail on the first frames of a clean trim too.
_MARKING_CODECS = ('h264', 'mpeg1video', 'mpeg2video')


@contextmanager
def _opened(path: Path) -> Iterator[tuple['av.container.InputContainer', 'av.VideoStream']]:
    """A file's container and its main picture stream."""
    import av

    with path.open('rb') as file:
        try:
            container = av.open(
                file, 'r', container_options=_ONLY_THIS_FILE, metadata_errors='replace'
            )
        except (av.FFmpegError, OSError) as error:
            raise InputError('not a video, or cut short') from error
        with container:
            stream, cover = container.streams.best('video'), av.stream.Disposition.attached_pic
            if not isinstance(stream, av.VideoStream) or cover in stream.disposition:
                raise InputError('not a video: it has no moving picture')
            if stream.codec_context is None:
                raise InputError('there is no decoder for its codec')
            yield container, stream


class _Clock:
    """Seconds since the first frame, from timestamps that may be missing or out of order.

    Attributes:
        usual_step: what a frame takes when its timestamp does not tell.
        now: the time of the latest frame.
        joints: how often the timestamps started again.
    """

    def __init__(self, stream: 'av.VideoStream') -> None:
        self.usual_step = 1 / float(stream.guessed_rate or DEFAULT_FPS)
        self.now, self.joints = -self.usual_step, 0
        self._joinable = stream.container.format.name in _STREAMS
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


def _seconds(ticks: int | None, stream: 'av.VideoStream') -> float | None:
    return None if ticks is None or not stream.time_base else float(ticks * stream.time_base)


def _survey(
    container: 'av.container.InputContainer', stream: 'av.VideoStream'
) -> tuple[int, float, bool]:
    """Without decoding: the frames to show, the seconds that they last, and if any is torn."""
    import av

    clock, count, torn, step = _Clock(stream), 0, 0, None
    first, last = np.inf, -np.inf
    with suppress(av.FFmpegError):  # Decoding meets the same fault, and reports it.
        for packet in container.demux(stream):
            torn += packet.is_corrupt
            if packet.size and not packet.is_discard:  # A trim keeps frames only to decode others.
                count += 1
                clock.advance(_seconds(packet.dts, stream))
                if (shown := _seconds(packet.pts, stream)) is not None:
                    first = min(first, shown)
                    if shown > last:
                        last, step = shown, _seconds(packet.duration, stream)
    step = step or clock.usual_step
    duration = max(clock.now, 0) + step
    if container.format.name.startswith(('mov', 'matroska')) and last >= first:
        # With B-frames, MP4 states each duration for the order of decoding, so `step` may overrun.
        left = (container.duration or 0) / av.time_base - (last - first)
        duration = last - first + (left if 0 < left < step else step)
    # Packets are numbered, and a joint breaks the count as a loss does.
    excused = clock.joints if container.format.name == 'mpegts' else 0
    return count, duration, torn > excused


def _display_matrix(frame: 'av.VideoFrame') -> np.ndarray:
    """The 2 x 2 matrix that takes a stored position (x, y), as a row, to the one displayed."""
    data = frame.side_data.get('DISPLAYMATRIX')
    return np.eye(2) if data is None else np.frombuffer(bytes(data), np.int32).reshape(3, 3)[:2, :2]


def _upright(image: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    if abs(matrix[0, 1]) > abs(matrix[0, 0]):
        image, matrix = image.swapaxes(0, 1), matrix[::-1]
    step_x, step_y = np.where(matrix.diagonal() < 0, -1, 1)
    return np.ascontiguousarray(image[::step_y, ::step_x])


class VideoReader:
    """The frames of a video file, as upright BGR arrays.

    Attributes:
        fps: the mean of its frames a second.
        length: how many frames it stores to be shown.
        frames_read: how many have been decoded.
        times: the second at which each decoded frame is shown and, after reading, the end.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.frames_read = path, 0
        self.times: list[float] = []
        with naming(path), _opened(path) as (container, stream):
            if stream.width:
                check_image_size(stream.width, stream.height)
            self.length, self._duration, self._damaged = _survey(container, stream)
            self._whole = is_whole(path, container.format.name)
        self.fps = self.length / self._duration or DEFAULT_FPS

    def __iter__(self) -> Iterator[np.ndarray]:
        self.frames_read, matrix = 0, None
        self.times.clear()
        with naming(self.path), _opened(self.path) as (container, stream):
            clock = _Clock(stream)
            # These store the order of decoding only, and FFmpeg's guess at the other can be wrong.
            unordered = container.format.name in ('avi', 'asf')
            for frame in self._decode(container, stream):
                matrix = _display_matrix(frame) if matrix is None else matrix
                stamp = _seconds(frame.dts if unordered else frame.pts, stream)
                self.times.append(clock.advance(stamp))
                self.frames_read += 1
                yield _upright(frame.to_ndarray(format='bgr24'), matrix)
            if not self.frames_read:
                raise InputError('cut short or damaged: no frame could be decoded')
        last = self.times[-1]
        self.times.append(self._duration if self._duration > last else last + clock.usual_step)

    def _decode(
        self, container: 'av.container.InputContainer', stream: 'av.VideoStream'
    ) -> Iterator['av.VideoFrame']:
        """Every frame that can be decoded, also after a damaged one."""
        import av

        decoder = stream.codec_context
        checks = 'crccheck' if decoder.name in _MARKING_CODECS else 'crccheck+explode'
        decoder.options = dict(err_detect=checks, max_pixels=str(MAX_IMAGE_PIXELS))
        decoder.thread_count = 1  # Threads lose the errors of the last frames.
        try:
            for packet in container.demux(stream):
                if packet.size:
                    yield from self._decode_packet(stream, packet)
        except av.FFmpegError:
            self._damaged = True
        yield from self._decode_packet(stream, None)

    def _decode_packet(
        self, stream: 'av.VideoStream', packet: 'av.Packet | None'
    ) -> list['av.VideoFrame']:
        import av

        try:
            frames = stream.codec_context.decode(packet)
        except av.FFmpegError:
            # A recorded broadcast opens between key frames, with packets that nothing can decode.
            broadcast = stream.container.format.name in _STREAMS
            self._damaged |= bool(self.frames_read) or not broadcast
            return []
        self._damaged |= any(frame.is_corrupt for frame in frames)
        return frames

    def shortfall(self) -> str | None:
        """After reading: a message if the file is cut short or damaged."""
        if self._whole and not self._damaged:
            return None
        cause = 'some frames are broken' if self._whole else 'part of the file is missing or broken'
        return f'{self.path}: cut short or damaged: {cause}; {self.frames_read} could be decoded'
