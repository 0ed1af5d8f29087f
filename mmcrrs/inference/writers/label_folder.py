"""A folder of images and their labels, which people correct in place.

A ledger holds the digest of each label file as it was written. Only a file that still has that
digest is ever replaced, and nothing is ever removed.
"""

import hashlib
import logging
from collections.abc import Callable
from pathlib import Path

import cv2

from ...errors import naming
from ...files import atomic_path
from ...pairing import fold
from ...pixels import IMAGE_SUFFIXES, read_header
from ...prelabels import Entry, add_entry, read_ledger
from ..results import Frame

JPEG_QUALITY = 95
logger = logging.getLogger('mmcrrs')


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _digest_of(path: Path) -> str | None:
    with naming(path):
        return _digest(path.read_bytes()) if path.exists() else None


def _write(path: Path, data: bytes) -> None:
    with naming(path), atomic_path(path) as partial:
        partial.write_bytes(data)


def _image_file(frame: Frame) -> Path | None:
    return frame.path if frame.path and frame.path.suffix.lower() in IMAGE_SUFFIXES else None


def _as_file(frame: Frame) -> tuple[Path, bytes]:
    """A name and the content. A 16-bit file would look black, and blanks must stay blank."""
    path, blanked = _image_file(frame), frame.record.get('blanked')
    if path and not (blanked or read_header(path, check_end=False).deep):
        with naming(path):
            return Path(path.name), path.read_bytes()
    stem = frame.path.stem if frame.path else 'frame'
    data = cv2.imencode('.jpg', frame.pixels, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1]
    number = '' if path or frame.index is None else f'_{frame.index:06d}'
    return Path(f'{stem}{number}.jpg'), data.tobytes()


class LabelFolder:
    """Pairs of an image and a label file with one stem.

    Args:
        root: the folder, which holds the ledger.
        images: where the images go, and `labels` where the label files go.
        suffix: that of a label file.
        model: who draws the labels.
    """

    def __init__(self, root: Path, images: Path, labels: Path, suffix: str, model: str) -> None:
        self._root, self._images, self._labels = root, images, labels
        self._suffix, self._model = suffix, model
        self._ledger, self._left = read_ledger(root), 0

    def _free_name(self, name: Path, image: str) -> Path:
        """A name whose stem stands for no other picture, in this run or an earlier one."""
        entry = self._ledger.get(fold(name.stem))
        owner = entry.image if entry else _digest_of(self._images / name)
        if owner in (None, image):
            return Path(Path(entry.name).name) if entry else name
        return self._free_name(name.with_stem(f'{name.stem}_{image[:8]}'), image)

    def add(self, frame: Frame, describe: Callable[[str], str]) -> None:
        """Write a frame, and the text that `describe` makes from the name of its image file."""
        name, pixels = _as_file(frame)
        name = self._free_name(name, image := _digest(pixels))
        path, text = self._labels / name.with_suffix(self._suffix), describe(str(name)).encode()
        earlier = self._ledger.get(fold(name.stem))
        entry = Entry(name=str(name), labelled_by=self._model, label=_digest(text), image=image)
        # A run that was killed may have written this very text, and not yet its entry.
        if _digest_of(path) not in (earlier and earlier.label, entry.label):
            self._left += 1
        elif entry != earlier:
            if not earlier:
                _write(self._images / name, pixels)
            _write(path, text)
            add_entry(self._root, entry)
            # A video's names cannot clash, and a live one has no end.
            if _image_file(frame) or frame.index is None:
                self._ledger[fold(name.stem)] = entry

    def close(self) -> None:
        """Say what was left alone."""
        if self._left:
            logger.warning(
                f'{self._left} label file(s) in {self._root} have been changed, moved or removed '
                'since a model wrote them, and were left so. For fresh ones, write elsewhere.'
            )
