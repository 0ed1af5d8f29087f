"""Videos in and out, a frame at a time."""

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from ..errors import InputError, naming
from ..files import atomic_path
from ..pixels import MAX_IMAGE_PIXELS, check_image_size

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
_TICKS_A_SECOND = 90_000
_MATROSKA_SEGMENT, _MATROSKA_CLUSTER = 0x18538067, 0x1F43B675
_ASF_INDEX = bytes.fromhex('90080033')  # How the id of a Simple Index Object starts.


def _read_at(file: BinaryIO, position: int, count: int) -> bytes:
    file.seek(position)
    return file.read(count).ljust(count, b'\0')


def _mp4_is_whole(file: BinaryIO, size: int) -> bool:
    position, previous, fragmented = 0, b'', False
    while position < size:
        length, kind, long_length = struct.unpack('>I4sQ', _read_at(file, position, 16))
        length = {0: size - position, 1: long_length}.get(length, length)
        if not kind.strip().isalnum() or not 8 <= length <= size - position:
            # Some cameras append data of their own to a finished file.
            return not fragmented and kind not in (b'mdat', b'moov', b'moof')
        position, previous, fragmented = position + length, kind, fragmented or kind == b'moof'
    return previous != b'moof'


def _matroska_is_whole(file: BinaryIO, size: int) -> bool:
    position, end = 0, size
    while position < end:
        # An id and then a length, each with as many leading zero bits as it has further bytes.
        header = _read_at(file, position, 18)
        id_bytes = 9 - header[0].bit_length()
        length_bytes = 9 - header[id_bytes].bit_length()
        if id_bytes > 4 or length_bytes > 8:
            return False
        kind, unknown = int.from_bytes(header[:id_bytes], 'big'), 2 ** (7 * length_bytes) - 1
        length = int.from_bytes(header[id_bytes:][:length_bytes], 'big') & unknown
        position += id_bytes + length_bytes
        if length == unknown:  # A live recording, which could not go back to state it.
            continue
        if position + length > end:
            return False
        if kind == _MATROSKA_SEGMENT:
            end = position + length
        elif kind != _MATROSKA_CLUSTER:
            position += length
    return position == end


def _avi_is_whole(file: BinaryIO, size: int) -> bool:
    position, end = 0, 0
    while position < size:
        kind, length = struct.unpack('<4sI', _read_at(file, position, 8))
        if position >= end > 0 and kind != b'RIFF':  # Padding after the last part.
            return True
        if kind == b'RIFF' and length not in (0, 2**32 - 1):  # Unstated when written to a pipe.
            end = position + 8 + length
        if kind in (b'RIFF', b'LIST'):
            position += 12
        elif kind.strip().isalnum() and position + 8 + length <= size:
            position += 8 + length + length % 2
        else:
            return False
    return end <= size


def _asf_is_whole(file: BinaryIO, size: int) -> bool:
    (header,) = struct.unpack('<16xQ', _read_at(file, 0, 24))
    data, packets = struct.unpack('<16xQ16xQ', _read_at(file, min(header, size), 48))
    if header + data > size:
        return False
    if not 0 < packets <= data - 50:  # Unstated in a broadcast.
        return True
    guid, index = struct.unpack('<16sQ', _read_at(file, header + data, 24))
    if guid.startswith(_ASF_INDEX) and header + data + index > size:
        return False
    starts = range(header + 50, header + data, (data - 50) // packets)
    return all(any(_read_at(file, start, 8)) for start in starts)


def _program_stream_is_whole(file: BinaryIO, size: int) -> bool:
    position = 0
    while position < size:
        header = _read_at(file, position, 24)
        if header.startswith(bytes(20) + b'\0\0\1') or header[: size - position] == bytes(20):
            position += 20  # A Video CD pads its sound.
        elif not header.startswith(b'\0\0\1'):
            return False
        elif header[3] == 0xB9:  # The end code, which only padding follows.
            return True
        elif header[3] == 0xBA:  # A pack header, of MPEG-2 or of MPEG-1.
            position += 14 + header[13] % 8 if header[4] >> 6 else 12
        else:
            position += 6 + int.from_bytes(header[4:6], 'big')
    return position == size


def _transport_stream_is_whole(file: BinaryIO, size: int) -> bool:
    """Whether every packet has its sync byte, counting from the end: a capture starts anywhere."""

    def in_step(length: int, sync_at: int) -> bool:
        file.seek(size % length + sync_at)
        blocks = iter(lambda: file.read(length * 4096), b'')
        return all(set(block[::length]) == {0x47} for block in blocks)

    return in_step(188, 0) or in_step(192, 4) or in_step(204, 0)


# FFmpeg takes a cut for the end and skips a broken part, so the lengths that a file states are
# checked here. Its frame count and duration are no guide: edits, pauses and sound change them.
_IS_WHOLE: dict[str, Callable[[BinaryIO, int], bool]] = {
    'mov': _mp4_is_whole,
    'matroska': _matroska_is_whole,
    'avi': _avi_is_whole,
    'asf': _asf_is_whole,
    'mpeg': _program_stream_is_whole,
    'mpegts': _transport_stream_is_whole,
}


def _is_whole(path: Path, format_names: str) -> bool:
    check = _IS_WHOLE.get(format_names.partition(',')[0])
    with path.open('rb') as file:
        return check is None or check(file, path.stat().st_size)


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
            self._whole = _is_whole(path, container.format.name)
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
