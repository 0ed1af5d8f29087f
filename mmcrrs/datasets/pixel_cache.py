"""Decoded training images, kept in a temporary folder for as long as the run lasts.

Loader workers and the ranks on one machine share the folder, and through the operating system's
file cache also the memory. Whatever goes wrong with it, the image is just decoded again.
"""

import atexit
import hashlib
import math
import os
import shutil
import struct
import tempfile
import time
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from filelock import FileLock
from mmengine.dist import all_gather_object

from ..errors import InputError

VARIABLE, DEFAULT_GB = 'MMCRRS_CACHE_GB', 16
PREFIX = 'mmcrrs-pixels-'
ON_DISK = '/var/tmp'  # `/tmp` is often memory.
# The folder never takes more than this share of the disk's free space, or its last bytes:
# checkpoints need those.
FREE_SHARE, SPARED_BYTES = 0.5, 2 << 30
# Each process keeps its latest images that the folder has no room for: at most so many and so much.
RECENT_IMAGES, RECENT_BYTES = 192, 256 << 20
_HEADER = struct.Struct('4i')
_UNIT = 1 << 16


class Pixels(NamedTuple):
    """A BGR image (H, W, 3) of uint8, perhaps resized, and the height and width of its file."""

    image: np.ndarray
    original: tuple[int, int]


def _limit() -> float:
    text = os.environ.get(VARIABLE) or str(DEFAULT_GB)
    with suppress(ValueError):
        if float(text) >= 0:
            return float(text) * 1e9
    raise InputError(f'{VARIABLE}={text}: give the most gigabytes to cache, or 0 for none')


def _remove_abandoned(own: Path) -> None:
    """A run that was killed leaves its folder, but not its lock on that."""
    for folder in own.parent.glob(f'{PREFIX}*'):
        with suppress(OSError):  # It is in use.
            if folder.lstat().st_uid == own.stat().st_uid and (folder / 'used').exists():
                with FileLock(folder / 'lock', timeout=0):
                    pass
                shutil.rmtree(folder)


@cache
def _own_folder() -> Path | None:
    """This process's folder, which only its user can read."""
    try:
        on_disk = not os.path.isdir(os.environ.get('TMPDIR', '')) and os.access(ON_DISK, os.W_OK)
        folder = Path(tempfile.mkdtemp(prefix=PREFIX, dir=ON_DISK if on_disk else None))
        _remove_abandoned(folder)
        lock, owner = FileLock(folder / 'lock'), os.getpid()
        lock.acquire()
        (folder / 'used').touch()
    except OSError:
        return None

    @atexit.register
    def remove() -> None:
        if os.getpid() == owner:
            lock.release()
            shutil.rmtree(folder, ignore_errors=True)

    return folder


def _version(path: str | Path) -> Hashable | None:
    """What changes with a file. None if it is so new that a change might get the same times."""
    try:
        stat = os.stat(path)
    except OSError:  # Its reader will say so.
        return None
    changed = max(stat.st_ctime_ns, min(stat.st_mtime_ns, time.time_ns()))
    tick = 2e7 if changed % 10**9 else 2e9  # Some file systems count whole seconds.
    if abs(time.time_ns() - changed) < tick:
        return None
    return os.path.abspath(path), stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


class PixelCache:
    """Call it with a file, what else its pixels depend on, and the function that makes them.

    Args:
        all_ranks: every rank is making one now, and those on one machine are to share a folder.
    """

    def __init__(self, all_ranks: bool = False) -> None:
        self.limit = _limit()
        own = _own_folder() if self.limit else None
        folders = all_gather_object(own) if all_ranks else [own]
        self.folder = next((folder for folder in folders if folder and folder.is_dir()), None)
        self._recent: dict[str, Pixels] = {}

    def _read(self, name: str) -> Pixels | None:
        if name in self._recent:
            image, original = self._recent[name]
            return Pixels(image.copy(), original)
        if self.folder is None:
            return None
        try:
            with open(self.folder / name, 'rb', buffering=0) as file:
                height, width, rows, columns = _HEADER.unpack(file.read(_HEADER.size))
                image = np.empty((height, width, 3), np.uint8)
                whole = file.readinto(image.data) == image.nbytes
        except (OSError, struct.error):
            return None
        return Pixels(image, (rows, columns)) if whole else None

    def _reserve(self, folder: Path, size: int) -> bool:
        """The file `used` grows by a byte for each unit taken. Appending to it needs no lock."""
        units, free = math.ceil(size / _UNIT), shutil.disk_usage(folder).free
        with open(folder / 'used', 'ab', buffering=0) as ledger:
            used = ledger.tell() * _UNIT
            room = min(self.limit, FREE_SHARE * (free + used), free + used - SPARED_BYTES)
            if used + units * _UNIT > room:
                return False
            ledger.write(bytes(units))
            return ledger.tell() * _UNIT <= room

    def _write(self, name: str, pixels: Pixels) -> bool:
        if self.folder is None:
            return False
        partial = self.folder / f'{name}.{os.getpid()}'
        try:
            if not self._reserve(self.folder, _HEADER.size + pixels.image.nbytes):
                return False
            with open(partial, 'xb') as file:
                file.write(_HEADER.pack(*pixels.image.shape[:2], *pixels.original))
                file.write(pixels.image.data)
            os.replace(partial, self.folder / name)
        except OSError:
            with suppress(OSError):
                partial.unlink()
            return False
        return True

    def _remember(self, name: str, pixels: Pixels) -> None:
        self._recent[name] = Pixels(pixels.image.copy(), pixels.original)
        while len(self._recent) > RECENT_IMAGES or (
            sum(kept.image.nbytes for kept in self._recent.values()) > RECENT_BYTES
        ):
            del self._recent[next(iter(self._recent))]

    def __call__(self, path: str | Path, settings: Hashable, make: Callable[[], Pixels]) -> Pixels:
        """The pixels, which the caller may change."""
        if (version := _version(path)) is None:
            return make()
        name = hashlib.sha256(ascii((version, settings)).encode()).hexdigest()
        if (pixels := self._read(name)) is None:
            pixels = make()
            if not self._write(name, pixels):
                self._remember(name, pixels)
        return pixels
