"""Opening a video with FFmpeg, so that it reads nothing but what the user named."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from ...errors import InputError
from ...pixels import IMAGE_SUFFIXES

if TYPE_CHECKING:
    import av

DEFAULT_FPS = 25.0
# FFmpeg picks a format by content, and some formats are lists of other files or URLs. These hold
# their own frames.
# fmt: off
_CONTAINERS = (
    'mov', 'matroska', 'avi', 'mpegts', 'mpeg', 'asf', 'flv', 'live_flv', 'ogg', 'mxf', 'rm', 'nut',
    'wtv', 'dv', 'gxf', 'dhav', 'hxvs', 'ifv', 'ivf', 'yuv4mpegpipe', 'mpjpeg',
)
# fmt: on
FORMATS = (*_CONTAINERS, 'h263', 'h264', 'hevc', 'vvc', 'av1', 'obu', 'vc1', 'm4v', 'mpegvideo')
# Pictures in a row. A photo may have a second picture after its first, so its name decides.
PICTURE_FORMATS = ('mjpeg', 'jpeg_pipe', 'gif')
# FFmpeg cannot recognise a bare stream that starts a megabyte before a key frame. Its ending can.
_BARE = {'.264': 'h264', '.h264': 'h264', '.265': 'hevc', '.h265': 'hevc', '.hevc': 'hevc'}
# HEIC and AVIF photos are MP4 files, whose streams are tiles of the picture.
_PHOTO_BRANDS = ('mif1', 'heic', 'heix', 'avif')
_LOG_LOCK = threading.RLock()


class BrokenVideo(InputError):
    """A video, but one that cannot be read."""


class Complaints:
    """What FFmpeg finds wrong with a container. It only logs that, and reads on.

    Attributes:
        errors: its messages.
        guessed_duration: whether the duration is an estimate, and not the file's own word.
    """

    def __init__(self) -> None:
        self.errors: list[str] = []
        self.guessed_duration = False

    @contextmanager
    def noted(self) -> Iterator[None]:
        from av import logging

        with _LOG_LOCK, logging.Capture() as logs:
            before, skipping = logging.get_level(), logging.get_skip_repeated()
            logging.set_level(logging.WARNING)
            logging.set_skip_repeated(False)
            try:
                yield
            finally:
                logging.set_level(before)
                logging.set_skip_repeated(skipping)
                for level, name, text in logs:
                    self.guessed_duration |= text.startswith('Estimating duration')
                    if level <= logging.ERROR and name.partition(',')[0] in _CONTAINERS:
                        self.errors.append(text.strip())


def open_input(source: Any, options: dict[str, str], **how: Any) -> 'av.container.InputContainer':
    """`av.open`, whatever the encoding of the title and the other tags."""
    import av

    if int(av.__version__.partition('.')[0]) < 19:
        how['metadata_errors'] = 'replace'
    return av.open(source, 'r', container_options=options, **how)


def main_stream(container: 'av.container.InputContainer') -> 'av.VideoStream':
    """The stream that a player would show."""
    import av

    stream, cover = container.streams.best('video'), av.stream.Disposition.attached_pic
    photo = container.metadata.get('major_brand') in _PHOTO_BRANDS
    if not isinstance(stream, av.VideoStream) or cover in stream.disposition or photo:
        raise InputError('not a video: it has no moving picture')
    if stream.codec_context is None:
        raise BrokenVideo('there is no decoder for its codec')
    return stream


@contextmanager
def opened(
    path: Path, complaints: Complaints | None = None, seekable: bool = True
) -> Iterator[tuple['av.container.InputContainer', 'av.VideoStream']]:
    """A file's container and its main stream. `complaints` notes those of the opening."""
    import av

    complaints = complaints or Complaints()
    formats = FORMATS + (() if path.suffix.lower() in IMAGE_SUFFIXES else PICTURE_FORMATS)
    # With no protocol allowed, there is nothing to read but the open file.
    options = dict(format_whitelist=','.join(formats), protocol_whitelist='none')
    with path.open('rb', buffering=0) as file:
        seeking = dict(seek=file.seek, tell=file.tell) if seekable else {}
        source = SimpleNamespace(read=file.read, **seeking)  # A name would mislead FFmpeg.
        for kind in dict.fromkeys([None, _BARE.get(path.suffix.lower())]):
            try:
                with complaints.noted():
                    container = open_input(source, options, format=kind)
                break
            except (av.FFmpegError, OSError) as error:
                if complaints.errors:
                    raise BrokenVideo(f'cut short or damaged: {complaints.errors[-1]}') from error
                file.seek(0)
        else:
            raise InputError('not a video, or cut short')
        with container:
            yield container, main_stream(container)


def is_video(path: str | Path) -> bool:
    """Whether a file holds a video, whole or not, going by its content."""
    if not os.path.isfile(path):
        return False
    try:
        with opened(Path(path)) as (container, stream):
            if container.format.name not in PICTURE_FORMATS:
                return True
            pictures = (packet for packet in container.demux(stream) if packet.size)
            return next(pictures, None) is not None and next(pictures, None) is not None
    except (ValueError, OSError) as error:
        return isinstance(error, BrokenVideo)
