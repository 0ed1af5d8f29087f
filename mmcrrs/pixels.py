"""The one way that an image file becomes pixels: uint8 BGR (H, W, 3), upright by its EXIF tag.

A 16-bit file often holds 10, 12 or 14 bits. It is scaled by a `bit_depth` that is measured once for
a whole set, since scaling each image by itself would turn night into day.
"""

import io
import os
import struct
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageFile

from .errors import InputError, naming, require_count
from .jpeg import decode_jpeg

MAX_IMAGE_PIXELS = 80_000_000
IMAGE_SUFFIXES = ('.png', '.jpg', '.jpeg', '.bmp', '.tif', '.tiff', '.webp')
# The bit depth is measured on this many 16-bit images at most, spread over the set.
MAX_MEASURED = 500
# How a complete file ends, by Pillow's name for its format.
_ENDINGS = {'PNG': b'IEND\xaeB`\x82', 'JPEG': b'\xff\xd9'}
_TAIL_BYTES = 1 << 16  # The most that a camera's EXIF block holds.
# For each EXIF orientation: whether to transpose, and then the steps along the rows and columns.
_TURNS = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}


class Header(NamedTuple):
    """What a file says of its image: the upright size, how to turn it, and if it has 16 bits."""

    width: int
    height: int
    orientation: int
    deep: bool


def check_image_size(width: int, height: int) -> None:
    """Refuse an image that is empty or too large to decode."""
    if min(width, height) < 1 or width * height > MAX_IMAGE_PIXELS:
        raise InputError(
            f'an image may have 1 to {MAX_IMAGE_PIXELS:,} pixels, got {width}x{height}'
        )


@contextmanager
def _opened(file: IO[bytes]) -> Iterator[ImageFile.ImageFile]:
    try:
        yield Image.open(file)
    except Image.UnidentifiedImageError as error:
        raise InputError('not an image') from error
    except Image.DecompressionBombError as error:
        raise InputError(f'an image may have 1 to {MAX_IMAGE_PIXELS:,} pixels') from error
    except SyntaxError as error:  # Pillow's name for a broken PNG.
        raise InputError(f'the image is damaged: {error}') from error


def _orientation(image: Image.Image) -> int:
    """By EXIF alone, as in browsers and OpenCV. Pillow's `getexif` would also obey XMP."""
    exif = Image.Exif()
    with suppress(SyntaxError, struct.error):  # They pass over a broken block too.
        exif.load(image.info.get('exif', b''))
    return exif.get(ExifTags.Base.Orientation, 1)


def _read_header(file: IO[bytes], check_end: bool) -> Header:
    with _opened(file) as image:
        width, height = image.size
        check_image_size(width, height)
        deep = ';16' in str(image.tile) and image.format != 'BMP'  # There it counts a whole pixel.
        file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
        tail = file.read()
        whole = image.format in _ENDINGS and tail.endswith(_ENDINGS[image.format])
        if image.format in ('JPEG', 'MPO'):
            if check_end and not whole:
                file.seek(0)
                decode_jpeg(file.read())
        elif (check_end and not whole) or b'eXIf' in tail:  # A PNG's EXIF can follow its pixels.
            image.load()
        if image.format == 'TIFF':  # Both Pillow and OpenCV turn these as they load them.
            return Header(*image.size, 1, deep)
        orientation = _orientation(image)
    sides = (height, width) if _TURNS.get(orientation, (False,))[0] else (width, height)
    return Header(*sides, orientation, deep)


def read_header(path: str | Path, check_end: bool = True) -> Header:
    """An image's header. A file that is too large is refused, and so is one that is cut short."""
    with naming(path), open(path, 'rb') as file:
        return _read_header(file, check_end)


def image_size(path: str | Path) -> tuple[int, int]:
    """The width and height that `read_image` gives."""
    return read_header(path)[:2]


def turn_upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Pixels (H, W, ...) as they were stored, turned by their header's orientation."""
    transpose, rows, columns = _TURNS.get(orientation, (False, 1, 1))
    return np.ascontiguousarray((pixels.swapaxes(0, 1) if transpose else pixels)[::rows, ::columns])


def swap_colours(image: np.ndarray) -> np.ndarray:
    """BGR as RGB, or back. A reversed view would be slow for whatever reads it."""
    return cv2.cvtColor(image, cv2.COLOR_BGR2RGB)


def decode_image(path: str | Path) -> np.ndarray:
    """A file's upright BGR pixels (H, W, 3) at their own depth: uint8 or uint16."""
    with naming(path):
        data = Path(path).read_bytes()
        header = _read_header(io.BytesIO(data), check_end=False)
        pixels = decode_jpeg(data) if data.startswith(b'\xff\xd8') else None
        if pixels is None:
            flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
            with suppress(cv2.error):
                pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
        if pixels is None:
            raise InputError('the image is damaged, or in a form that OpenCV cannot decode')
        if pixels.dtype not in (np.uint8, np.uint16):
            raise InputError(f'its pixels are {pixels.dtype}: save them as unsigned 8 or 16 bits')
    return turn_upright(pixels, header.orientation)


def _bits_used(pixels: np.ndarray, share: float) -> int:
    """The bits that this share of the values fits in, and at least 8."""
    sample = pixels[:: 1 + len(pixels) // 256]
    return max(8, int(np.quantile(sample, share, method='lower')).bit_length())


def to_8_bits(pixels: np.ndarray, bit_depth: int | None) -> np.ndarray:
    """The top 8 of `bit_depth` bits. With None, these pixels are taken to be the whole set."""
    if pixels.dtype == np.uint8:
        return pixels
    bit_depth = measure_bit_depth([pixels]) if bit_depth is None else bit_depth
    assert bit_depth is not None
    require_count('bit_depth', bit_depth, 8, 16)
    if (used := _bits_used(pixels, 0.5)) > bit_depth:
        raise InputError(
            f'most of its values need {used} bits or more, so at a bit_depth of {bit_depth} they '
            'would be white. Set bit_depth to that of the camera.'
        )
    return np.minimum(pixels >> (bit_depth - 8), 255).astype(np.uint8)


def read_image(path: str | Path, bit_depth: int | None = None) -> np.ndarray:
    """A file's pixels as every model gets them. `bit_depth` matters only to a 16-bit file."""
    pixels = decode_image(path)
    with naming(path):
        return to_8_bits(pixels, bit_depth)


def as_image(array: np.ndarray, bit_depth: int | None = None) -> np.ndarray:
    """A grey, BGR or BGRA array of 8 or 16 bits, as `read_image` would give its file."""
    if array.dtype not in (np.uint8, np.uint16):
        raise InputError(f'an image array must be uint8 or uint16, got {array.dtype}')
    if array.ndim not in (2, 3) or array.shape[2:] not in ((), (1,), (3,), (4,)):
        raise InputError(
            f'an image array must have shape (H, W), (H, W, 3) or (H, W, 4), got {array.shape}'
        )
    check_image_size(array.shape[1], array.shape[0])
    array = to_8_bits(np.atleast_3d(array)[..., :3], bit_depth)
    return array.repeat(3, 2) if array.shape[2] == 1 else np.ascontiguousarray(array)


def _is_deep(source: str | os.PathLike[str] | np.ndarray) -> bool:
    if isinstance(source, np.ndarray):
        return source.dtype == np.uint16 and source.size > 0
    with suppress(InputError):  # Whoever reads it next will name it.
        can_be = Path(source).suffix.lower() in ('.png', '.tif', '.tiff')
        return can_be and read_header(Path(source), check_end=False).deep
    return False


def _own_depth(source: str | os.PathLike[str] | np.ndarray) -> int | None:
    with suppress(InputError):
        pixels = source if isinstance(source, np.ndarray) else decode_image(Path(source))
        return _bits_used(np.atleast_3d(pixels)[..., :3], 0.999)  # Hot pixels do not count.
    return None


def measure_bit_depth(sources: Sequence[str | os.PathLike[str] | np.ndarray]) -> int | None:
    """The bits that a set's 16-bit files or arrays really use, or None if it has none."""
    deep = [source for source in sources if _is_deep(source)]
    deep = deep[:: 1 + len(deep) // (MAX_MEASURED + 1)]
    with ThreadPoolExecutor(4) as pool:
        depths = np.array([depth or 0 for depth in pool.map(_own_depth, deep)], int)
    if not depths.any():
        return None
    usual, most = int(np.quantile(depths[depths > 0], 0.75, method='lower')), int(depths.max())
    if most - usual >= 4 and len(depths) >= 5:
        odd = deep[depths.argmax()]
        raise InputError(
            f'{"an array" if isinstance(odd, np.ndarray) else odd} uses {most} of its 16 bits, and '
            f'most other images {usual} or fewer, so one scale would leave those nearly black. '
            'Convert the odd ones, or set bit_depth to that of the camera.'
        )
    return most
