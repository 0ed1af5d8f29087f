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
# A photo's copy differs from its fingerprint by at most this many steps in a cell.
_TOLERANCE = 3.0
# Saving or resizing a fixed camera's frame changes a cell by less than this, and movement by more.
UNMOVED = 1.75
# Images of different scenes differ by more than this many steps, as a root mean square.
_OTHER_SCENE = 2.5
# Grey levels within which a border is of one colour.
_FLAT = 5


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


def _without_bars(small: np.ndarray) -> np.ndarray:
    """A thumbnail with the plain bars cut off that pad it on two opposite sides."""
    plain = (np.abs(small - small[0, 0]) < _FLAT).all(2)
    rows, columns = (int((bars & bars[::-1]).argmin()) for bars in (plain.all(1), plain.all(0)))
    if not rows and not columns:
        return small
    # The next line is part bar and part picture.
    rows, columns = (min(n + (n > 0), _THUMBNAIL // 2 - 1) for n in (rows, columns))
    picture = small[rows : _THUMBNAIL - rows, columns : _THUMBNAIL - columns]
    return cv2.resize(picture, (_THUMBNAIL, _THUMBNAIL))


def _inside_rim(small: np.ndarray) -> np.ndarray:
    """1 but for a dark or plain area that most corners are in. It would make all images alike."""
    grey, corners = small[..., 0], ([0, 0, -1, -1], [0, -1, 0, -1])
    dark = grey < 0.15 * np.quantile(grey, 0.9)
    plain = (np.abs(small - np.median(small[corners], 0)) < _FLAT).all(2)
    rim = dark if dark[corners].sum() > 2 else plain & (plain[corners].sum() > 2)
    areas = cv2.connectedComponents(rim.astype(np.uint8))[1]
    inside = np.isin(areas, areas[corners][rim[corners]], invert=True).astype(np.float32)
    return cv2.erode(inside, np.ones((3, 3)))


def signature(small: np.ndarray) -> np.ndarray:
    """Where a thumbnail is lighter, redder or bluer than its surroundings, as int8.

    The likeness of two images is the cosine of their signatures. It is near 0 for unrelated photos.
    Reversing the columns gives the mirror image's. A blank image has only zeros.
    """
    small = _without_bars(small)
    inside = _inside_rim(small)[..., None]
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


def in_steps(cells: np.ndarray) -> np.ndarray:
    """A fingerprint as float32 about 0, in the steps that it is stored in."""
    return (cells.astype(np.float32) + 0.5) / _STEP - 8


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
        own = in_steps(cells)
        if not len(self._cells) or own.std() < 1:  # A blank image could be any other.
            return False
        return self._has(own.ravel()) or self._has(own[:, ::-1].ravel())

    def _has(self, own: np.ndarray) -> bool:
        count = min(24, len(self._cells))
        nearest = np.argpartition(self._squares - 2 * (self._cells @ own), count - 1)[:count]
        gaps = np.abs(self._cells[nearest] - own)
        worst, usual = gaps.max(1), np.sqrt((gaps**2).mean(1))
        is_photo = count > 2 and np.sort(usual)[2] > _OTHER_SCENE  # No fixed camera's frame.
        return bool(worst.min() <= (_TOLERANCE if is_photo else UNMOVED))
