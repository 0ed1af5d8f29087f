"""Images in and out. Arrays are uint8 BGR (H, W, 3), as in OpenCV and MMDetection."""

from pathlib import Path

import cv2
import numpy as np

from ..errors import InputError
from ..files import atomic_path
from ..pairing import list_files
from ..pixels import IMAGE_SUFFIXES


def list_images(folder: Path) -> list[Path]:
    """The images directly inside a folder, of which there must be some."""
    paths = [path for path in list_files(folder, IMAGE_SUFFIXES) if not path.is_dir()]
    if not paths:
        raise InputError(f'{folder}: no {", ".join(IMAGE_SUFFIXES)} files directly in this folder')
    return paths


def write_image(path: Path, image: np.ndarray) -> None:
    """Write in the format of the name's suffix. `cv2.imwrite` would hide a full disk."""
    done, content = cv2.imencode(path.suffix.lower(), image)
    if not done:
        raise InputError(f'{path}: the picture cannot be encoded in this format')
    with atomic_path(path) as partial:
        partial.write_bytes(content.tobytes())
