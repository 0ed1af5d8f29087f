"""Images in and out. Arrays are uint8 BGR (H, W, 3), as in OpenCV and MMDetection."""

from pathlib import Path

import cv2
import numpy as np

from ..errors import InputError, naming
from ..files import IMAGE_SUFFIXES, atomic_path, check_image_size, image_size, list_files


def list_images(folder: Path) -> list[Path]:
    """The images directly inside a folder, of which there must be some."""
    paths = [path for path in list_files(folder, IMAGE_SUFFIXES) if not path.is_dir()]
    if not paths:
        raise InputError(f'{folder}: no {", ".join(IMAGE_SUFFIXES)} files directly in this folder')
    return paths


def read_image(path: str | Path) -> np.ndarray:
    """Decode a file as training does, upright by its EXIF tag. A cut or vast file is refused."""
    try:
        image_size(path)  # OpenCV would fill the rest of a cut JPEG with grey.
        with naming(path):
            image = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)
    except (cv2.error, SyntaxError):  # Pillow calls a broken PNG a syntax error.
        image = None
    if image is None:
        raise InputError(f'{path}: the image is damaged, or in a form that OpenCV cannot decode')
    return image


def as_image(array: np.ndarray) -> np.ndarray:
    """A grey, BGR or BGRA array of 8 or 16 bits, as `read_image` would give its file."""
    if array.dtype not in (np.uint8, np.uint16):
        raise InputError(f'an image array must be uint8 or uint16, got {array.dtype}')
    if array.ndim not in (2, 3) or array.shape[2:] not in ((), (1,), (3,), (4,)):
        raise InputError(
            f'an image array must have shape (H, W), (H, W, 3) or (H, W, 4), got {array.shape}'
        )
    check_image_size(array.shape[1], array.shape[0])
    array = np.atleast_3d(array if array.dtype == np.uint8 else (array >> 8).astype(np.uint8))
    return array.repeat(3, 2) if array.shape[2] == 1 else np.ascontiguousarray(array[..., :3])


def write_image(path: Path, image: np.ndarray) -> None:
    """Write in the format of the name's suffix. `cv2.imwrite` would hide a full disk."""
    done, content = cv2.imencode(path.suffix.lower(), image)
    if not done:
        raise InputError(f'{path}: the picture cannot be encoded in this format')
    with atomic_path(path) as partial:
        partial.write_bytes(content.tobytes())
