"""One connection to a camera or a stream, which hands over frames as they come."""

import errno
import ssl
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import cv2
import numpy as np

from ...errors import InputError
from ...pixels import MAX_IMAGE_PIXELS
from .addresses import Address
from .display import Display
from .opening import DEFAULT_FPS, FORMATS, PICTURE_FORMATS, main_stream, open_input

if TYPE_CHECKING:
    import av

# Seconds without an answer or a picture, after which a connection is taken for dead.
TIMEOUT = 10.0
# Decoding that is this many seconds behind skips to a new key frame. At the second figure, it
# gives up what is waiting even if no key frame has come.
_BEHIND, _FAR_BEHIND = 0.2, 10.0
_RTSP = dict(
    protocol_whitelist='tcp,tls,udp,rtp',
    rtsp_flags='prefer_tcp',  # UDP loses parts of frames whenever the machine is busy.
    allowed_media_types='video',
)
_HTTP_PROTOCOLS = dict(protocol_whitelist='http,https,httpproxy,tcp,tls')
_HTTP = _HTTP_PROTOCOLS | dict(format_whitelist=','.join(FORMATS + PICTURE_FORMATS))
# By default FFmpeg watches a stream for seconds before it gives the first frame.
_QUICK_START = dict(analyzeduration='1000000', fpsprobesize='3')


class Arrival(NamedTuple):
    """A frame: what makes its pixels, when it came, and its second by the camera's own clock."""

    pixels: Callable[[], np.ndarray]
    came: float
    stamp: float | None = None


class Receiver(Protocol):
    """What a feed hands its frames to."""

    closed: bool
    waiting: bool

    def put(self, frame: Arrival) -> None: ...

    def drop(self, count: int) -> None: ...

    def spawn(self, job: Callable[[], None]) -> threading.Thread: ...


def _plausible(fps: float | Fraction | None) -> float:
    return float(fps) if fps and 0 < fps <= 240 else DEFAULT_FPS


class CameraFeed:
    """A camera of this machine. OpenCV numbers them in the same way on every system."""

    finite = False

    def __init__(self, index: int) -> None:
        self._capture = cv2.VideoCapture(index)
        if not self._capture.isOpened():
            raise InputError('there is no such camera, or another program is using it')
        self.fps = _plausible(self._capture.get(cv2.CAP_PROP_FPS))

    def run(self, receiver: Receiver) -> None:
        """Hand over frames until the camera gives no more."""
        while not receiver.closed and self._capture.grab():
            came = time.monotonic()
            # A frame can be converted only until the next is grabbed, so it cannot be put by.
            if receiver.waiting and (image := self._capture.retrieve()[1]) is not None:
                receiver.put(Arrival(partial(np.asarray, image), came))
            else:
                receiver.drop(1)

    def close(self) -> None:
        self._capture.release()


@contextmanager
def _without_url() -> Iterator[list[Any]]:
    """Hold back FFmpeg's log, and cut its errors down to their cause, as both quote the URL."""
    import av

    try:
        with av.logging.Capture() as logs:
            yield logs
    except av.FFmpegError as error:
        raise InputError(
            _silence() if isinstance(error, av.ExitError) else error.strerror
        ) from None


def _silence() -> str:
    return f'no answer for {TIMEOUT:g} seconds'


def _connect(
    address: Address, options: dict[str, str], kind: str | None
) -> 'av.container.InputContainer':
    import av

    # No authority signs for a private address, so a camera there has made its own certificate.
    options = options | dict(tls_verify='0' if address.is_local else '1')
    if authorities := ssl.get_default_verify_paths().cafile:
        options['ca_file'] = authorities
    started = time.monotonic()
    with _without_url():
        try:
            return open_input(address.url, options, format=kind, timeout=TIMEOUT)
        except (av.InvalidDataError, av.ArgumentError):
            silent = time.monotonic() - started >= TIMEOUT  # RTSP gives the same error for it.
            raise InputError(_silence() if silent else 'it sends no video, or a playlist') from None
        except av.FFmpegError as error:
            if error.errno != errno.EIO:
                raise
            untrusted = ', or its certificate is not trusted' * address.scheme.endswith('s')
            raise InputError(f'its host is unknown or hung up{untrusted}') from None


class _Backlog:
    """The packets that wait for the decoder, which skips to a key frame if it cannot keep up."""

    def __init__(self, receiver: Receiver) -> None:
        self._packets: deque[tuple[av.Packet, float]] = deque()
        self._receiver, self._changed = receiver, threading.Condition()
        self._ended = False

    def put(self, packet: 'av.Packet', came: float) -> None:
        with self._changed:
            behind = came - self._packets[0][1] if self._packets else 0
            if behind > (_BEHIND if packet.is_keyframe else _FAR_BEHIND):
                self._receiver.drop(len(self._packets))
                self._packets.clear()
            self._packets.append((packet, came))
            self._changed.notify()

    def __len__(self) -> int:
        return len(self._packets)

    def end(self) -> None:
        with self._changed:
            self._ended = True
            self._changed.notify()

    def __iter__(self) -> Iterator[tuple['av.Packet', float]]:
        while not self._receiver.closed:
            with self._changed:
                self._changed.wait_for(lambda: self._packets or self._ended)
                if not self._packets:
                    return
                item = self._packets.popleft()
            yield item


class StreamFeed:
    """An RTSP or HTTP stream.

    Attributes:
        finite: whether it states where it ends, as a file or a recording does.
    """

    def __init__(self, address: Address) -> None:
        options, kind = (_RTSP, 'rtsp') if address.scheme.startswith('rtsp') else (_HTTP, None)
        self._container = container = _connect(address, options | _QUICK_START, kind)
        try:
            self._stream = stream = main_stream(container)
        except InputError:
            self.close()
            raise
        self.fps = _plausible(stream.guessed_rate)
        # A live MP4 gives its first fragment's duration, and some MJPEG cameras a made-up size.
        name = container.format.name
        ends = stream.frames if name.startswith('mov') else container.duration
        sized = kind is None and (container.size or 0) > 0
        self.finite = name != 'mpjpeg' and (sized or (ends or 0) > 0)

    def run(self, receiver: Receiver) -> None:
        """Hand over frames until the stream ends or stalls."""
        backlog, latest = _Backlog(receiver), time.monotonic()
        decoding = receiver.spawn(partial(self._decode, backlog, Display(self._stream), receiver))
        try:
            with _without_url() as logs:
                for packet in self._container.demux():
                    now = time.monotonic()
                    logs.clear()
                    if receiver.closed:
                        return
                    if now - latest >= TIMEOUT:  # Sound may go on, or a stale frame come out.
                        raise InputError(f'no picture for {TIMEOUT:g} seconds')
                    if packet.stream_index == self._stream.index and packet.size:
                        backlog.put(packet, latest := now)
        finally:
            backlog.end()
            decoding.join()

    def _decode(self, backlog: _Backlog, display: Display, receiver: Receiver) -> None:
        import av

        decoder = self._stream.codec_context
        decoder.options = dict(max_pixels=str(MAX_IMAGE_PIXELS))
        time.sleep(0.05)  # What FFmpeg read while it connected comes in a burst, and is old by now.
        stale = len(backlog) - 1
        for number, (packet, came) in enumerate(backlog):
            with suppress(av.FFmpegError):  # The next key frame mends it.
                for frame in decoder.decode(packet):
                    if number < stale:
                        receiver.drop(1)
                    else:
                        receiver.put(Arrival(partial(display, frame), came, frame.time))

    def close(self) -> None:
        with _without_url():
            self._container.close()


Feed = CameraFeed | StreamFeed


def download(address: Address, path: Path, receiver: Receiver) -> None:
    """Copy what an HTTP URL holds into a file."""
    import av

    source = _connect(address, _HTTP_PROTOCOLS, 'data')
    with _without_url(), source, path.open('wb') as file:
        sized = (source.size or 0) > 0
        try:
            for packet in source.demux():
                if receiver.closed:
                    return
                file.write(packet)
        except av.FFmpegError as error:
            # A server that states no size marks the end by hanging up.
            if sized or error.errno != errno.EIO:
                raise
