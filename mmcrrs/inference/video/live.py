"""The newest frame of a camera or a stream, for as long as the run lasts."""

import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import numpy as np

from ...errors import InputError, naming, require_count
from .addresses import Address
from .feeds import Arrival, CameraFeed, Feed, StreamFeed, download
from .opening import DEFAULT_FPS
from .reading import VideoReader

# Seconds between attempts to reconnect, which double from the first to the last.
FIRST_PAUSE, LAST_PAUSE = 0.25, 2.0
# The camera's own timestamps space the frames, while they are within this many seconds of ours.
_MAX_JITTER = 0.25


def _next_time(time: float, previous: Arrival, frame: Arrival) -> float:
    """When a frame was taken, by our clock, given the `time` of the one before it."""
    if previous.stamp is None or frame.stamp is None or frame.stamp <= previous.stamp:
        expected = frame.came
    else:
        expected = time + frame.stamp - previous.stamp
    return max(min(expected, frame.came), frame.came - _MAX_JITTER, time + 1e-3)


class _Slot:
    """What the threads share: the newest frame, and whether the work goes on."""

    def __init__(self) -> None:
        self.connected = self.closed = self.ended = self.waiting = self.counting = False
        self.dropped = self.received = 0
        self._newest: Arrival | None = None
        self._error: BaseException | None = None
        self._changed = threading.Condition()

    def put(self, frame: Arrival) -> None:
        with self._changed:
            self.drop(self._newest is not None)
            self._newest, self.waiting, self.received = frame, False, self.received + 1
            self._changed.notify_all()

    def drop(self, count: int) -> None:
        with self._changed:
            self.dropped += count * self.counting

    def take(self) -> Arrival | None:
        """Wait for a frame that has not been taken. None is the end."""
        with self._changed:
            self.waiting = True
            self.wait(lambda: self._newest is not None or self.ended)
            frame, self._newest, self.waiting, self.counting = self._newest, None, False, True
        return None if self.closed else frame

    def wait(self, done: Callable[[], bool]) -> None:
        """Wait until `done()` or the slot is closed, and raise what a thread has raised."""
        with self._changed:
            while not (done() or self.closed or self._error):
                self._changed.wait(0.2)  # On Windows, Ctrl-C ends no wait.
        if self._error:
            raise self._error

    def pause(self, seconds: float) -> bool:
        """Wait, and tell whether the slot is still open."""
        with self._changed:
            return not self._changed.wait_for(lambda: self.closed, seconds)

    def set(self, **state: object) -> None:
        with self._changed:
            vars(self).update(state)
            self._changed.notify_all()

    def spawn(self, job: Callable[[], None]) -> threading.Thread:
        """Start a job whose error goes to the thread that waits for frames."""

        def run() -> None:
            try:
                job()
            except BaseException as error:
                self.set(_error=error)

        thread = threading.Thread(target=run, name='mmcrrs live input', daemon=True)
        thread.start()
        return thread


class LiveReader:
    """A camera or a stream. It connects at once, and afterwards reconnects for ever.

    The URL of a file is no live stream: the file is fetched, and then read whole.

    Args:
        source: a camera's index, or an RTSP or HTTP URL.
        say: takes a line for the user when the connection is lost or back, from any thread.

    Attributes:
        name: what to call it, with no password or token.
        fps: how many frames a second it says that it sends.
        length: how many frames there are, for the URL of a file.
        reconnects: how often it has connected again.
    """

    def __init__(self, source: int | str, say: Callable[[str], None]) -> None:
        self._address: Address | None = None
        self._open: Callable[[], Feed]
        if isinstance(source, int) or source.isdecimal():
            require_count("a camera's index", int(source), least=0, most=99)
            self.name, self._open = f'camera {int(source)}', partial(CameraFeed, int(source))
        else:
            self._address = Address.parse(source)
            self.name, self._open = self._address.name, partial(StreamFeed, self._address)
        del source  # Some tracebacks show the values of variables.
        self.fps, self.reconnects = DEFAULT_FPS, 0
        self.length: int | None = None
        self._say, self._slot = say, _Slot()
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        self._file: VideoReader | None = None
        # Every call that can block is in this thread, as Ctrl-C cannot interrupt FFmpeg.
        self._thread = self._slot.spawn(self._receive)
        try:
            self._slot.wait(lambda: self._slot.connected)
        except BaseException:
            self.close()
            raise

    @property
    def dropped(self) -> int:
        """How many frames, since the first one given, were passed over for a newer one."""
        return self._slot.dropped

    def frames(self) -> Iterator[tuple[np.ndarray, float]]:
        """The newest frame each time: its BGR pixels, and its seconds after the first one."""
        with closing(self):
            yield from self._whole_file(self._file) if self._file else self._newest()

    def shortfall(self) -> str | None:
        """After reading the URL of a file: a message if it is cut short or damaged."""
        return self._file.shortfall() if self._file else None

    def close(self) -> None:
        """End the frames and the connection. Any thread may call it."""
        self._slot.set(closed=True)
        if self._thread is not threading.current_thread():
            self._thread.join(0.25)  # Enough to hang up, unless the other side is silent.
        if self._folder:
            self._folder.cleanup()

    def _newest(self) -> Iterator[tuple[np.ndarray, float]]:
        previous, start, now = None, 0.0, 0.0
        while frame := self._slot.take():
            if previous is None:
                start = now = frame.came
            else:
                now = _next_time(now, previous, frame)
            with naming(self.name):
                image = frame.pixels()
            previous = frame
            yield image, now - start

    def _whole_file(self, file: VideoReader) -> Iterator[tuple[np.ndarray, float]]:
        with closing(file.frames()) as frames:
            while not self._slot.closed and (frame := next(frames, None)):
                yield frame

    def _receive(self) -> None:
        self._keep_up(self._connect())

    def _connect(self) -> Feed | None:
        """The first connection, or None once the URL of a file has been fetched."""
        try:
            feed = self._open()
            self.fps = feed.fps
            if feed.finite and self._address and self._address.scheme.startswith('http'):
                feed.close()
                self._fetch(self._address)
        except InputError as error:
            cause = str(error).removeprefix(f'{self.name}: ')
        else:
            self._slot.set(connected=True)
            return None if self._file else feed
        # Raised out here, so that FFmpeg's error, which quotes the URL, is not chained to it.
        raise InputError(f'{self.name}: cannot read it: {cause}')

    def _fetch(self, address: Address) -> None:
        """Read a copy, as a server may not seek, or may hang up on a reader as slow as a model."""
        self._say(f'{self.name}: fetching the file')
        self._folder = tempfile.TemporaryDirectory(prefix='mmcrrs-', ignore_cleanup_errors=True)
        download(address, path := Path(self._folder.name) / 'video', self._slot)
        self._file = VideoReader(path, self.name)
        self.fps, self.length = self._file.fps, self._file.length

    def _keep_up(self, feed: Feed | None) -> None:
        slot, pause = self._slot, FIRST_PAUSE
        while feed:
            received, cause = slot.received, 'it has ended'
            with closing(feed):
                try:
                    feed.run(slot)
                    if feed.finite:
                        return slot.set(ended=True)
                except InputError as error:
                    cause = str(error)
            if slot.closed:
                return
            self._say(f'{self.name}: {cause}; reconnecting')
            feed, lost = None, time.monotonic()
            if slot.received > received:
                pause = FIRST_PAUSE
            while not feed and slot.pause(pause):
                pause = min(2 * pause, LAST_PAUSE)
                with suppress(InputError):
                    feed = self._open()
            if not slot.closed:
                self.reconnects += 1
                self._say(f'{self.name}: reconnected after {time.monotonic() - lost:.0f} s')
