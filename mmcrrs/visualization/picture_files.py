"""Drawn pictures on disk. Each carries a mark, so that no one else's image is taken for one."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np
from PIL import ExifTags, Image, PngImagePlugin

from ..errors import naming
from ..files import atomic_path
from ..pairing import list_files
from ..pixels import IMAGE_SUFFIXES, swap_colours

MARK = 'mmcrrs'
# BMP has no EXIF block, but leaves four bytes from this one on to the program that writes it.
_BMP_OFFSET, _BMP_MARK = 6, MARK[:4].encode()
_OPTIONS = {'JPEG': dict(quality=95), 'WEBP': dict(quality=95)}
_PNG_HEADER_BYTES = 33


def _write_png(file: BinaryIO, picture: np.ndarray, exif: Image.Exif) -> None:
    """OpenCV takes half of Pillow's time, but not every version can write EXIF."""
    data = cv2.imencode('.png', swap_colours(picture))[1].tobytes()
    file.write(data[:_PNG_HEADER_BYTES])
    PngImagePlugin.putchunk(file, b'eXIf', exif.tobytes().removeprefix(b'Exif\0\0'))
    file.write(data[_PNG_HEADER_BYTES:])


def write_picture(path: Path, picture: np.ndarray, writer: int = 0) -> None:
    """Write RGB pixels in the format of the name's suffix, as `atomic_path` writes."""
    kind, exif = Image.registered_extensions().get(path.suffix.lower(), 'PNG'), Image.Exif()
    exif[ExifTags.Base.Software] = MARK
    with naming(path), atomic_path(path, writer) as partial, open(partial, 'wb') as file:
        if kind == 'PNG':
            _write_png(file, picture, exif)
        else:
            Image.fromarray(picture).save(file, kind, exif=exif, **_OPTIONS.get(kind, {}))
        if kind == 'BMP':
            file.seek(_BMP_OFFSET)
            file.write(_BMP_MARK)


def is_picture(path: Path) -> bool:
    """Whether `write_picture` wrote this file."""
    unreadable = OSError, SyntaxError, ValueError, Image.DecompressionBombError
    with suppress(*unreadable), open(path, 'rb') as file:
        if file.read(_BMP_OFFSET).startswith(b'BM'):
            return file.read(len(_BMP_MARK)) == _BMP_MARK
        image = Image.open(file)
        has_exif = image.format != 'PNG' or 'exif' in image.info  # Asking would decode a PNG.
        return has_exif and image.getexif().get(ExifTags.Base.Software) == MARK
    return False


def remove_pictures(folder: Path, keep: Iterable[Path]) -> None:
    """Remove a folder's pictures but for these, and nothing else."""
    kept = {path.resolve() for path in keep}
    for path in list_files(folder, IMAGE_SUFFIXES) if folder.is_dir() else ():
        if path.resolve() not in kept and is_picture(path):
            path.unlink(missing_ok=True)
