"""What image files look like. Each is decoded once, and the user's cache keeps the result."""

import os
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs

from ..errors import InputError
from ..likeness import (
    SIDE,
    SIGNATURE_SHAPE,
    Look,
    file_digest,
    fingerprint,
    pixel_digest,
    signature,
    thumbnail,
)
from ..pixels import decode_image, to_8_bits
from ..progress import track

_Row = tuple[str, bytes, bytes]


def _row(path: Path) -> _Row | None:
    try:
        pixels = to_8_bits(decode_image(path), None)
    except InputError:  # Whoever reads it for use will name it.
        return None
    small = thumbnail(pixels)
    return pixel_digest(pixels), signature(small).tobytes(), fingerprint(small).tobytes()


@contextmanager
def _cache() -> Iterator[sqlite3.Connection]:
    """Its file needs a new name whenever signatures or fingerprints change."""
    folder = platformdirs.user_cache_path('mmcrrs', ensure_exists=True)
    with closing(sqlite3.connect(folder / 'looks-2.sqlite')) as cache, cache:
        cache.execute('CREATE TABLE IF NOT EXISTS looks (file TEXT PRIMARY KEY, pixels, a, b)')
        yield cache


def _rows(files: Mapping[str, Path]) -> dict[str, _Row]:
    known = {}
    with suppress(OSError, sqlite3.Error), _cache() as cache:  # Without it this is only slower.
        for digest in files:
            for row in cache.execute('SELECT pixels, a, b FROM looks WHERE file = ?', [digest]):
                known[digest] = row
    if missing := {digest: path for digest, path in files.items() if digest not in known}:
        with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
            made = track(pool.map(_row, missing.values()), 'Comparing images', len(missing))
            known.update(new := {d: row for d, row in zip(missing, made, strict=True) if row})
        with suppress(OSError, sqlite3.Error), _cache() as cache:
            values = ((digest, *row) for digest, row in new.items())
            cache.executemany('INSERT OR REPLACE INTO looks VALUES (?, ?, ?, ?)', values)
    return known


def read_looks(paths: Sequence[str | Path | None]) -> list[Look]:
    """Each file's look. One that is missing, remote or damaged looks like no other."""
    digests = [file_digest(path) if path and os.path.isfile(path) else '' for path in paths]
    rows = _rows({d: Path(path) for d, path in zip(digests, paths, strict=True) if d and path})
    looks = {
        digest: Look(
            (digest, pixels),
            np.frombuffer(scene, np.int8).reshape(SIGNATURE_SHAPE),
            np.frombuffer(cells, np.uint8).reshape(SIDE, SIDE),
        )
        for digest, (pixels, scene, cells) in rows.items()
    }
    return [looks.get(digest) or Look((digest,) if digest else ()) for digest in digests]


def source_keys(look: Look) -> dict[str, str]:
    """What a view's record says of its photo's look."""
    cells = b'' if look.fingerprint is None else look.fingerprint.tobytes()
    return dict(source_digest=look.digests[0], source_fingerprint=cells.hex())


def record_looks(records: Sequence[Mapping[str, Any]]) -> list[Look]:
    """The look of each dataset record. A view from `warp_dataset` stands for its photo."""
    looks = read_looks([None if r.get('source_digest') else r['img_path'] for r in records])
    for index, record in enumerate(records):
        if digest := record.get('source_digest'):
            cells = np.frombuffer(bytes.fromhex(record.get('source_fingerprint', '')), np.uint8)
            grid = cells.reshape(SIDE, SIDE) if cells.size else None
            looks[index] = Look((digest,), fingerprint=grid)
    return looks
