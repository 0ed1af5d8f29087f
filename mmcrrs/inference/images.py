"""The images that a folder stands for."""

from pathlib import Path

from ..errors import InputError
from ..pairing import list_files
from ..pixels import IMAGE_SUFFIXES


def list_images(folder: Path) -> list[Path]:
    """The images directly inside a folder, of which there must be some."""
    paths = [path for path in list_files(folder, IMAGE_SUFFIXES) if not path.is_dir()]
    if not paths:
        raise InputError(
            f'{folder}: no {", ".join(IMAGE_SUFFIXES)} files directly in this folder. A video is '
            'given by its own name.'
        )
    return paths
