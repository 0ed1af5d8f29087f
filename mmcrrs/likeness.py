"""Telling from their content whether images show the same scene, or the very same picture.

A signature answers the first question, and forgives people and cars that move. A fingerprint
answers the second, and does not.
"""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from .errors import naming

DIGEST_LENGTH = 16
SIDE = 16
# A signature has SIDE columns: SIDE rows of brightness, and then 4 for each of two colours.
SIGNATURE_SHAPE = (SIDE + SIDE // 2, SIDE)
FINGERPRINT_BYTES = SIDE * SIDE // 2
_END_BYTES = 1 << 16
_THUMBNAIL = 64
_STEP = 16  # A stored fingerprint keeps the top 4 bits of each cell.
# A copy differs from its fingerprint by at most this many steps in a cell.
_TOLERANCE = 3.0
# Images of different scenes differ by more than this many steps, as a root mean square.
_OTHER_SCENE = 2.5
# A fixed camera gives more near twins than this, and the copies of one picture seldom do.
_MAX_COPIES = 6


class Look(NamedTuple):
    """The digests of an image's file and pixels, its signature and its fingerprint."""

    digests: tuple[str, ...] = ()
    signature: np.ndarray = np.zeros(SIGNATURE_SHAPE, np.int8)
    fingerprint: np.ndarray | None = None


def file_digest(path: str | Path) -> str:
    """Equal for equal files. Any change to a compressed image shows in its length or its ends."""
    with naming(path), open(path, 'rb') as file:
        size, content = os.fstat(file.fileno()).st_size, file.read(_END_BYTES)
        if content.startswith((b'\x89PNG', b'\xff\xd8')):
            file.seek(max(len(content), size - _END_BYTES))
        content += file.read()
    return hashlib.sha256(b'%d %b' % (size, content)).hexdigest()[:DIGEST_LENGTH]


def pixel_digest(image: np.ndarray) -> str:
    """Equal for equal pixels, however they were saved."""
    digest = hashlib.sha256(repr(image.shape).encode())
    digest.update(np.ascontiguousarray(image).data)
    return digest.hexdigest()[:DIGEST_LENGTH]


def _shrunk(image: np.ndarray, width: int, height: int | None = None) -> np.ndarray:
    return cv2.resize(image, (width, height or width), interpolation=cv2.INTER_AREA)


def _blurred(image: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), sigma)


def thumbnail(image: np.ndarray) -> np.ndarray:
    """A uint8 BGR image (H, W, 3) as a small square of float32 brightness and two colours."""
    return cv2.cvtColor(_shrunk(image, _THUMBNAIL).astype(np.float32), cv2.COLOR_BGR2YCrCb)


def _inside_rim(grey: np.ndarray) -> np.ndarray:
    """1 but for dark areas that reach a corner. A rim or black bars would make all images alike."""
    dark = grey < 0.15 * np.quantile(grey, 0.9)
    areas = cv2.connectedComponents(dark.astype(np.uint8))[1]
    corners = areas[[0, 0, -1, -1], [0, -1, 0, -1]]
    inside = np.isin(areas, corners[corners > 0], invert=True).astype(np.float32)
    return cv2.erode(inside, np.ones((3, 3)))


def signature(small: np.ndarray) -> np.ndarray:
    """Where a thumbnail is lighter, redder or bluer than its surroundings, as int8.

    The likeness of two images is the cosine of their signatures. It is near 0 for unrelated photos.
    Reversing the columns gives the mirror image's. A blank image has only zeros.
    """
    inside = _inside_rim(small[..., 0])[..., None]
    around = _blurred(small * inside, 4) / (_blurred(inside, 4)[..., None] + 1e-6)
    detail = (small - around) * inside
    colours = [_shrunk(detail[..., plane], SIDE, SIDE // 4) for plane in (1, 2)]
    cells = np.vstack([_shrunk(detail[..., 0], SIDE), *(4 * plane for plane in colours)])
    # The root keeps a few strong edges from deciding alone. Less than 0.01 is rounding.
    return (
        np.round(np.sign(cells) * np.sqrt(np.abs(cells).round(2)) * 6).clip(-127, 127).astype('b')
    )


def fingerprint(small: np.ndarray) -> np.ndarray:
    """A thumbnail's edges whatever its brightness and contrast, as uint8 (SIDE, SIDE)."""
    grey = np.ascontiguousarray(small[..., 0])
    edges = _shrunk(_blurred(grey, 1.2) - _blurred(grey, 4), SIDE)
    levels = np.arcsinh(edges / (np.abs(edges).mean() + 0.1)) / np.arcsinh(4)
    return (128 + 120 * levels.clip(-1, 1)).round().astype(np.uint8)


def packed(cells: np.ndarray) -> bytes:
    """A fingerprint as it is stored, in `FINGERPRINT_BYTES`."""
    steps = cells.ravel() // _STEP
    return (steps[::2] << 4 | steps[1::2]).tobytes()


class Fingerprints:
    """Stored fingerprints, to be searched."""

    def __init__(self, stored: Iterable[bytes]) -> None:
        pairs = np.frombuffer(b''.join(sorted(stored)), np.uint8)
        steps = np.stack([pairs >> 4, pairs & 15], 1).reshape(-1, SIDE * SIDE)
        self._cells = steps.astype(np.float32) - 7.5
        self._squares = np.einsum('ij,ij->i', self._cells, self._cells)

    def has_copy(self, cells: np.ndarray) -> bool:
        """Whether one of them is of this picture or its mirror image, at any size or quality."""
        own = (cells.astype(np.float32) + 0.5) / _STEP - 8
        if not len(self._cells) or own.std() < 1:  # A blank image could be any other.
            return False
        return self._has(own.ravel()) or self._has(own[:, ::-1].ravel())

    def _has(self, own: np.ndarray) -> bool:
        count = min(4 * _MAX_COPIES, len(self._cells))
        nearest = np.argpartition(self._squares - 2 * (self._cells @ own), count - 1)[:count]
        gaps = np.abs(self._cells[nearest] - own)
        worst, usual = gaps.max(1), np.sqrt((gaps**2).mean(1))
        if count > 2 and np.sort(usual)[2] > _OTHER_SCENE:  # A photo, and no fixed camera's frame.
            return bool(worst.min() <= _TOLERANCE)
        # Saving again disturbs every cell a little. Someone who has moved changes a few by much.
        limits = np.minimum(_TOLERANCE, 4 * usual)
        if count > _MAX_COPIES:  # A new frame is about as near to many others as to the nearest.
            limits = np.minimum(limits, np.sort(worst)[_MAX_COPIES] / 2)
        return bool((worst <= limits).any())
