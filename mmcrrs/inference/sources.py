"""Where frames come from: images, a folder, a video, a camera, a stream or the user's arrays."""

import hashlib
import logging
import math
import os
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from datetime import datetime
from itertools import islice
from numbers import Real
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from ..cameras.lookup import Cameras
from ..errors import InputError, naming, require_positive
from ..likeness import DIGEST_LENGTH, file_digest
from ..pairing import list_files, natural_key
from ..pixels import IMAGE_SUFFIXES, as_image, measure_bit_depth, read_header, read_image
from .results import Frame
from .settings import Settings
from .threads import ahead
from .video import LiveReader, VideoReader, is_live, is_video
from .video.addresses import refuse_address

# Gets the error of an input that cannot be used. If it returns, the rest go on.
Failed = Callable[[InputError], None]
Frames = Generator[Frame, None, None]
Record = Mapping[str, Any]
logger = logging.getLogger('mmcrrs')


def stop(error: InputError) -> NoReturn:
    """The `Failed` that lets nothing pass."""
    raise error


def list_images(folder: Path) -> list[Path]:
    """The images directly inside a folder, of which there must be some."""
    paths = [path for path in list_files(folder, IMAGE_SUFFIXES) if not path.is_dir()]
    if not paths:
        raise InputError(
            f'{folder}: no {", ".join(IMAGE_SUFFIXES)} files directly in this folder. A video is '
            'given by its own name.'
        )
    return paths


class Source:
    """Yields frames, each with its pixels, its camera and, unless it is a photo, its time.

    Attributes:
        files: those that it reads.
        length: how many frames are to come, if that is known.
        fps: the usual frames a second, or None for photos.
        identity: what tells it from another source, for `info` in `predictions.json`.
        notes: what else goes there. It may change while frames are read.
    """

    files: Sequence[Path] = ()
    length: int | None = None
    fps: float | None = None
    identity: Record = {}

    def __init__(self, settings: Settings, cameras: Cameras) -> None:
        self.settings, self.cameras = settings, cameras
        self.notes: dict[str, Any] = {}
        self._held = ExitStack()

    def frames(self, failed: Failed = stop) -> Iterator[Frame]:
        """Its frames, once. Files are read a little ahead, in another thread."""
        frames = self._read_all(failed)
        is_long = self.files and self.length != 1
        return self._held.enter_context(closing(ahead(frames) if is_long else frames))

    def close(self) -> None:
        """Stop reading."""
        self._held.close()

    def _read_all(self, failed: Failed) -> Frames:
        raise NotImplementedError

    def skip(self, info: Record, done: Iterable[Record]) -> None:
        """Go on after an earlier run, given its `info` and the entries of its images."""
        raise NotImplementedError

    def _frame(self, image: np.ndarray, path: Path | None = None, **known: Any) -> Frame:
        with naming(path or 'an image array'):
            camera = self.cameras.of(path, (image.shape[1], image.shape[0]))
        return Frame.of(image, path=path, camera=camera, **known)

    def _numbered(
        self, pictures: Iterable[tuple[np.ndarray, float]], start: int, path: Path | None = None
    ) -> Frames:
        for index, (image, seconds) in enumerate(pictures, start):
            record = dict(file_name=f'frame_{index:06d}.png')
            yield self._frame(image, path, time=seconds, index=index, record=record)


class Photos(Source):
    """Image files and arrays, which do not depend on one another. 16-bit ones share one scale."""

    def __init__(self, items: Sequence[Any], settings: Settings, cameras: Cameras) -> None:
        super().__init__(settings, cameras)
        self._items: list[Any] = []
        for item in items:
            if isinstance(item, np.ndarray):
                self._items.append(item)
            elif not isinstance(item, str | os.PathLike):
                raise InputError(f'expected a path or a NumPy array, got a {type(item).__name__}')
            elif os.path.isdir(item):
                self._items += list_images(Path(item))
            elif is_live(item) or (not _is_photo(Path(item)) and is_video(Path(item))):
                raise InputError('pass a video or a stream by itself, and not in a list')
            else:
                self._items.append(item)
        self.files = [Path(item) for item in self._items if not isinstance(item, np.ndarray)]
        self.length = len(self._items)
        self.identity = dict(folder=self.files[0].absolute().parent.name) if self.files else {}
        self._bit_depth = settings.bit_depth or measure_bit_depth(self._items)

    def _read(self, item: Any) -> Frame:
        if isinstance(item, np.ndarray):
            return self._frame(as_image(item, self._bit_depth))
        image, digest = read_image(item, self._bit_depth), file_digest(item)
        known = dict(trained_on=True) if self.settings.history.knows(image, digest) else {}
        record = dict(file_name=Path(item).name, digest=digest, **known)
        return self._frame(image, Path(item), record=record)

    def _read_all(self, failed: Failed) -> Frames:
        for item in self._items:
            try:
                yield self._read(item)
            except InputError as error:
                failed(error)

    def skip(self, info: Record, done: Iterable[Record]) -> None:
        digests = {record['file_name']: record['digest'] for record in done}
        for path in self.files:
            if path.name in digests and file_digest(path) != digests[path.name]:
                raise InputError(f'{path} has changed since the earlier run: pass --overwrite')
        self._items = [path for path in self.files if path.name not in digests]
        self.length = len(self._items)


class Stills(Photos):
    """Images that are the frames of one video, in the natural order of their names."""

    def __init__(self, source: Any, fps: float, settings: Settings, cameras: Cameras) -> None:
        require_positive('fps', fps)
        if not (isinstance(source, str | os.PathLike) and os.path.isdir(source)):
            raise InputError('--fps is for a folder of frames: a video has its own times')
        paths = sorted(list_images(Path(source)), key=lambda path: natural_key(path.name))
        super().__init__(paths, settings, cameras)
        self.fps, self.identity = fps, {**self.identity, 'fps': fps}
        self._places = {path: place for place, path in enumerate(paths)}
        self._size: tuple[int, int] | None = None

    def _read(self, item: Any) -> Frame:
        frame, index = super()._read(item), self._places[item]
        self._size = self._size or frame.size
        if frame.size != self._size:
            raise InputError(f'{item}: it has another size than the frames before it')
        return replace(frame, time=index / (self.fps or 1), index=index)

    def skip(self, info: Record, done: Iterable[Record]) -> None:
        done = list(done)
        super().skip(info, done)
        last = done[-1]['frame_id'] if done else -1
        self._items = [path for path in self._items if self._places[path] > last]
        self.length = len(self._items)


class VideoFile(Source):
    """Every frame of a file."""

    def __init__(self, path: Path, settings: Settings, cameras: Cameras) -> None:
        super().__init__(settings, cameras)
        self._reader, self._start = VideoReader(path), 0
        self.files, self.length, self.fps = [path], self._reader.length, self._reader.fps
        with path.open('rb') as file:  # Only its start, as it may be long, or still be growing.
            head = hashlib.sha256(file.read(1 << 16)).hexdigest()[:DIGEST_LENGTH]
        self.identity, self.notes = dict(video_digest=head), dict(video=path.name, fps=self.fps)

    def _read_all(self, failed: Failed) -> Frames:
        yield from self._numbered(self._reader.frames(self._start), self._start, self.files[0])
        if message := self._reader.shortfall():
            failed(InputError(message))

    def skip(self, info: Record, done: Iterable[Record]) -> None:
        self._start = sum(1 for _ in done)
        self.length = self.length and max(self.length - self._start, 0)


class Live(Source):
    """The newest frame of a camera or a stream, each time that one is asked for."""

    def __init__(self, address: str | int, settings: Settings, cameras: Cameras) -> None:
        super().__init__(settings, cameras)
        self._reader = self._held.enter_context(closing(LiveReader(address, logger.warning)))
        self.fps, self.length = self._reader.fps, self._reader.length
        self.identity = dict(stream=self._reader.name)
        started = datetime.now().astimezone().isoformat(timespec='milliseconds')
        self.notes = dict(started=started, dropped=0, reconnects=0)
        self._start, self._offset = 0, 0.0

    def _read_all(self, failed: Failed) -> Frames:
        reader, before = self._reader, dict(self.notes)
        new = islice(reader.frames(), self._start if reader.length else 0, None)
        pictures = ((image, seconds + self._offset) for image, seconds in new)
        for frame in self._numbered(pictures, self._start):
            self.notes['dropped'] = before['dropped'] + reader.dropped
            self.notes['reconnects'] = before['reconnects'] + reader.reconnects
            yield frame
        if message := reader.shortfall():
            failed(InputError(message))

    def skip(self, info: Record, done: Iterable[Record]) -> None:
        """Time goes on from the first run's start, so the pause shows as a gap."""
        self.notes = {key: info[key] for key in self.notes}
        self._offset = time.time() - datetime.fromisoformat(info['started']).timestamp()
        for record in done:
            self._start, self._offset = self._start + 1, max(self._offset, record['time'] + 1e-3)
        if self.length:  # The URL is a file's, which has its own times.
            self._offset, self.length = 0, max(self.length - self._start, 0)


class Arrays(Source):
    """What the user's own loop gives: arrays, or pairs of an array and its time in seconds."""

    def __init__(self, items: Iterable[Any], settings: Settings, cameras: Cameras) -> None:
        super().__init__(settings, cameras)
        self._items: Iterator[Any] = iter(items)

    def _read_all(self, failed: Failed) -> Frames:
        for index, item in enumerate(self._items):
            image, seconds = item if _is_timed(item) else (item, None)
            if not isinstance(image, np.ndarray):
                raise InputError(f'expected a NumPy array, got a {type(image).__name__}')
            if seconds is not None and not (isinstance(seconds, Real) and math.isfinite(seconds)):
                raise InputError(f'a time is a number of seconds, got {seconds!r}')
            when: Record = {} if seconds is None else dict(time=float(seconds), index=index)
            yield self._frame(as_image(image, self.settings.bit_depth), **when)


def _is_timed(item: Any) -> bool:
    return isinstance(item, tuple) and len(item) == 2


def _is_photo(path: Path) -> bool:
    """By its name, or else by its content. A series of JPEGs starts as a photo does."""
    if path.suffix.lower() in IMAGE_SUFFIXES:
        return True
    with suppress(InputError):
        return bool(read_header(path)) and not is_video(path)
    return False


def open_source(source: Any, settings: Settings, cameras: Cameras) -> Source:
    """The source for anything that `Predictor.stream` takes."""
    if isinstance(source, str | int) and is_live(source):
        return Live(source, settings, cameras)
    if isinstance(source, str | os.PathLike):
        refuse_address(source, 'a file, or a URL as text that starts with rtsp:// or http://')
        if not os.path.exists(source):
            raise InputError(f'{source}: no such file or folder')
        if not os.path.isdir(source) and not _is_photo(Path(source)):
            return VideoFile(Path(source), settings, cameras)
    if isinstance(source, Iterator) or (isinstance(source, list) and any(map(_is_timed, source))):
        return Arrays(source, settings, cameras)
    return Photos(source if isinstance(source, list | tuple) else [source], settings, cameras)
