"""Writing a video that opens however the run ends."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from ...errors import InputError, naming
from ...files import atomic_path
from .fragments import Fragments
from .opening import opened

if TYPE_CHECKING:
    import av

# Up to this size, closing copies the fragments into a plain MP4, in which every player can seek.
_MAX_PLAIN_BYTES, _MAX_PLAIN_FRAMES = 2 << 30, 100_000


@contextmanager
def _stored(path: Path) -> Iterator[tuple['av.VideoStream', Iterator['av.Packet']]]:
    """A written file's stream, and its frames up to where it is torn."""
    import av

    def whole(packets: Iterator['av.Packet']) -> Iterator['av.Packet']:
        with suppress(av.FFmpegError):
            for packet in packets:
                # H.264 never ends a frame with a zero, and a power cut can leave a blank end.
                if not packet.size or packet.is_corrupt or not memoryview(packet)[-1]:
                    return
                yield packet

    # Where it can seek, FFmpeg first reads the head of each fragment, and fails on a torn one.
    with opened(path, seekable=False) as (container, stream):
        yield stream, whole(container.demux(stream))


def stored_frames(path: str | Path) -> int:
    """How many whole frames a `VideoWriter`'s file holds: 0 if it is missing or does not open."""
    try:
        with _stored(Path(path)) as (_, packets):
            return sum(1 for _ in packets)
    except (InputError, FileNotFoundError):
        return 0


class VideoWriter:
    """Appends frames to an MP4 file, as the kind of H.264 that browsers play.

    If the process is killed, the file lacks the last frame and 2 seconds of work before it. An
    earlier file is untouched until the first frame is written.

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
        self._fragments: Fragments | None = None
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
                self._begin((0, 0), Fragments.end)
            else:
                self._append(self._fragments.end())
            self._stop()
            if self.count <= _MAX_PLAIN_FRAMES and self.path.stat().st_size <= _MAX_PLAIN_BYTES:
                _make_plain(self.path)

    def _begin(self, size: tuple[int, ...], then: Callable[[Fragments], bytes]) -> None:
        """Replace the file, once what follows the kept frames has pushed the last of them out."""
        with atomic_path(self.path) as partial, partial.open('wb') as file:
            if self.count:
                with _stored(self.path) as (stream, packets):
                    codec = stream.codec_context
                    fragments = Fragments(codec.width, codec.height, self._fps)
                    file.write(fragments.header)
                    file.writelines(fragments.copy(islice(packets, self.count), stream))
            else:
                fragments = Fragments(size[0], size[1], self._fps)
                file.write(fragments.header)
            file.write(then(fragments))
        self._file, self._fragments = self.path.open('ab'), fragments

    def _append(self, data: bytes) -> None:
        assert self._file is not None
        size = self._file.tell()
        try:
            self._file.write(data)
            self._file.flush()
        except OSError:
            with suppress(OSError):
                self._stop()
            os.truncate(self.path, size)  # A player may refuse a torn end.
            raise

    def _stop(self) -> None:
        self._closed = True
        if self._file is not None:
            self._file.close()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """Name the file in an error, after which nothing more is added to it."""
        import av

        with naming(f'{self.path}: cannot write this video'):
            try:
                yield
            except (OSError, av.FFmpegError) as error:
                self._stop()
                raise InputError(error.strerror) from error


def _make_plain(path: Path) -> None:
    """Copy a fragmented file into a plain one. Where the disk has no room, it stays as it is."""
    import av

    # The name is absolute, so that FFmpeg takes no part of it for a protocol.
    with (
        suppress(OSError, av.FFmpegError),
        atomic_path(path) as partial,
        _stored(path) as (stream, packets),
        av.open(str(partial.absolute()), 'w', 'mp4', {'movflags': 'faststart'}) as plain,
    ):
        copy = plain.add_stream_from_template(stream)
        for packet in packets:
            packet.stream = copy
            plain.mux(packet)
