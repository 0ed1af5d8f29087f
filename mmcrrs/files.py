"""Reading and writing users' files: the limits, JSON, image headers and atomic writes."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from PIL import ExifTags, Image

from .errors import InputError, naming

MAX_JSON_BYTES = 2 << 30
MAX_IMAGE_PIXELS = 80_000_000
MAX_VERTICES = 100_000
IMAGE_SUFFIXES = ('.png', '.jpg', '.jpeg', '.bmp', '.tif', '.tiff', '.webp')
# How a complete file ends, by Pillow's name for its format.
_ENDINGS = {'PNG': b'IEND\xaeB`\x82', 'JPEG': b'\xff\xd9'}
_TAIL_BYTES = 1 << 16  # The most that a camera's EXIF block holds.


def read_json(path: str | Path, parse: Callable[[bytes], Any] = json.loads) -> Any:
    """The content of a JSON file, with or without a byte-order mark."""
    with naming(path), open(path, 'rb') as file:
        if (size := os.fstat(file.fileno()).st_size) > MAX_JSON_BYTES:
            raise InputError(f'it has {size:,} bytes, and the limit is {MAX_JSON_BYTES:,}')
        try:
            return parse(file.read())
        except json.JSONDecodeError as error:
            raise InputError(f'not valid JSON, or cut short: {error}') from error


def check_image_size(width: int, height: int) -> None:
    """Refuse an image that is empty or too large to decode."""
    if min(width, height) < 1 or width * height > MAX_IMAGE_PIXELS:
        raise InputError(
            f'an image may have 1 to {MAX_IMAGE_PIXELS:,} pixels, got {width}x{height}'
        )


def image_size(path: str | Path) -> tuple[int, int]:
    """An image's width and height after EXIF rotation. A file that is cut short is refused."""
    with naming(path), open(path, 'rb') as file:
        try:
            image = Image.open(file)
        except Image.UnidentifiedImageError as error:
            raise InputError('not an image') from error
        except Image.DecompressionBombError as error:
            raise InputError(f'an image may have 1 to {MAX_IMAGE_PIXELS:,} pixels') from error
        width, height = image.size
        check_image_size(width, height)
        file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
        tail = file.read()
        whole = image.format in _ENDINGS and tail.endswith(_ENDINGS[image.format])
        # A PNG's EXIF block can follow its pixels. OpenCV obeys it; Pillow sees it on loading.
        if not whole or b'eXIf' in tail:
            image.load()
        # Asking a PNG that has no EXIF block for one would decode all its pixels.
        turned = 'exif' in image.info and image.getexif().get(ExifTags.Base.Orientation, 1) > 4
    return (height, width) if turned else (width, height)


def list_files(folder: str | Path, suffixes: tuple[str, ...]) -> list[Path]:
    """The sorted files in a folder with one of the suffixes, in any case; hidden ones aside."""
    with naming(folder):
        names = sorted(os.listdir(folder))
    return [Path(folder, n) for n in names if n.lower().endswith(suffixes) and n[0] != '.']


@contextmanager
def atomic_path(path: str | Path) -> Iterator[Path]:
    """Give a temporary path to write, and move it onto `path` only if the block succeeds."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f'.partial-{path.name}')
    try:
        yield partial
        with open(partial, 'rb+') as file:
            os.fsync(file.fileno())
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: str | Path, text: str) -> None:
    """Write UTF-8 text atomically."""
    with atomic_path(path) as partial:
        partial.write_text(text, encoding='utf-8')
