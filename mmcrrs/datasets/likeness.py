"""Telling from their content whether image files show the same picture."""

import os
import sqlite3
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import cv2
import numpy as np
import platformdirs
import scipy

from ..errors import InputError
from ..likeness import file_digest  # noqa: F401
from ..pixels import decode_image, to_8_bits
from ..progress import track

SIDE = 16
# Saving a picture again, or at another size, moves no cell of its thumbnail by more than this.
TOLERANCE = 3
# More look-alikes than this are no copies: they are a still scene with small things in it.
MAX_COPIES = 8


def _thumbnail(path: Path) -> bytes:
    try:
        pixels = to_8_bits(decode_image(path), None)
    except InputError:  # Whoever reads it for use will name it.
        return bytes(3 * SIDE * SIDE)
    return cv2.resize(pixels, (SIDE, SIDE), interpolation=cv2.INTER_AREA).tobytes()


@contextmanager
def _cache() -> Iterator[sqlite3.Connection]:
    folder = platformdirs.user_cache_path('mmcrrs', ensure_exists=True)
    with closing(sqlite3.connect(folder / 'thumbnails.sqlite')) as cache, cache:
        cache.execute('CREATE TABLE IF NOT EXISTS thumbnails (digest TEXT PRIMARY KEY, pixels)')
        yield cache


def thumbnails(paths: Sequence[Path], digests: Sequence[str]) -> np.ndarray:
    """Each image at 16x16 pixels, as int16 (n, 768). The user's cache folder keeps them."""
    known: dict[str, bytes] = {}
    with suppress(OSError, sqlite3.Error), _cache() as cache:  # Without it this is only slower.
        for digest in digests:
            known.update(cache.execute('SELECT * FROM thumbnails WHERE digest = ?', [digest]))
    if missing := {d: path for d, path in zip(digests, paths, strict=True) if d not in known}:
        with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
            made = track(pool.map(_thumbnail, missing.values()), 'Comparing images', len(missing))
            known.update(new := list(zip(missing, made, strict=True)))
        with suppress(OSError, sqlite3.Error), _cache() as cache:
            cache.executemany('INSERT OR REPLACE INTO thumbnails VALUES (?, ?)', new)
    pixels = np.frombuffer(b''.join(known[digest] for digest in digests), np.uint8)
    return pixels.reshape(len(digests), 3 * SIDE * SIDE).astype(np.int16)


def look_alikes(small: np.ndarray) -> Iterator[tuple[int, int]]:
    """The pairs of thumbnails (n, 768) that show one picture, also if one of them is flipped."""
    grids = small.reshape(-1, SIDE, SIDE, 3)
    flipped = np.concatenate([grids, grids[:, :, ::-1], grids[:, ::-1]])
    yield from _equal_pairs(small)
    for a, b in _equal_pairs(flipped.reshape(-1, 3 * SIDE * SIDE)):
        if a // len(small) != b // len(small):
            yield a % len(small), b % len(small)


def _equal_pairs(small: np.ndarray) -> Iterator[tuple[int, int]]:
    """Blank thumbnails tell nothing, and are in no pair."""
    cells = small.reshape(len(small), SIDE * SIDE, 3)
    usable = np.flatnonzero(np.ptp(cells, axis=1).max(1) > 4 * TOLERANCE)
    if len(usable) < 2:
        return
    # Pictures that agree in every cell also agree in these 16 means, which a tree can search.
    coarse = small[usable].reshape(-1, 4, SIDE // 4, 4, SIDE // 4 * 3).mean((2, 4)).reshape(-1, 16)
    distances, nearest = scipy.spatial.KDTree(coarse).query(
        coarse, MAX_COPIES + 1, eps=0.5, p=np.inf
    )
    alike = np.zeros(nearest.shape, bool)
    for row in np.flatnonzero(distances[:, 1] <= TOLERANCE):
        close = distances[row] <= TOLERANCE
        gaps = np.abs(small[usable[nearest[row, close]]] - small[usable[row]]).max(1)
        alike[row, close] = gaps <= TOLERANCE
    still = alike.sum(1) > MAX_COPIES
    for row, column in zip(*np.nonzero(alike), strict=True):
        if not (still[row] or still[other := nearest[row, column]]):
            yield int(usable[row]), int(usable[other])


def look_like_frames(small: np.ndarray) -> bool:
    """Whether thumbnails (n, 768), in order, resemble their neighbours as a video's frames do."""
    if len(small) < 8:
        return False
    near = np.abs(np.diff(small, axis=0)).mean(1)
    far = np.abs(small - np.roll(small, round(0.382 * len(small)), 0)).mean(1)
    return bool(np.median(near) < 0.6 * np.median(far))
