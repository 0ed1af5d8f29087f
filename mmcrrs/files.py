"""Reading and writing users' files: the limits, JSON and atomic writes."""

import itertools
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from .errors import InputError, naming

MAX_JSON_BYTES = 2 << 30
MAX_VERTICES = 100_000
MAX_OBJECTS = 10_000


def check_object_count(count: int) -> None:
    """Refuse an image with more objects than the limit."""
    if count > MAX_OBJECTS:
        raise InputError(f'it has {count:,} objects, and the limit for an image is {MAX_OBJECTS:,}')


def read_json(path: str | Path, parse: Callable[[bytes], Any] = json.loads) -> Any:
    """The content of a JSON file, with or without a byte-order mark."""
    with naming(path), open(path, 'rb') as file:
        if (size := os.fstat(file.fileno()).st_size) > MAX_JSON_BYTES:
            raise InputError(f'it has {size:,} bytes, and the limit is {MAX_JSON_BYTES:,}')
        try:
            return parse(file.read())
        except json.JSONDecodeError as error:
            raise InputError(f'not valid JSON, or cut short: {error}') from error


@contextmanager
def atomic_path(path: str | Path, writer: int = 0) -> Iterator[Path]:
    """Give a temporary path to write, and move it onto `path` only if the block succeeds.

    Processes that may write one file at the same time must each be another `writer`.
    """
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f'.partial{writer or ""}-{path.name}')
    try:
        yield partial
        with open(partial, 'rb+') as file:
            os.fsync(file.fileno())
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """Keep other processes from a block that writes this file. A killed one frees it at once."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = path.with_name(f'.{path.name}.lock')
    try:
        held = FileLock(lock, timeout=0).acquire()
    except Timeout:
        raise InputError(f'{path}: another process is writing this file') from None
    try:
        with held:
            yield
    finally:
        with suppress(OSError):
            lock.unlink(missing_ok=True)


def free_path(path: Path, replaceable: Callable[[Path], bool]) -> Path:
    """This path or, if a file that must stay has it, the next of `NAME_2`, `NAME_3` and so on."""
    names = (path.with_stem(f'{path.stem}_{n}') if n > 1 else path for n in itertools.count(1))
    return next(name for name in names if not os.path.lexists(name) or replaceable(name))


def write_text(path: str | Path, text: str) -> None:
    """Write UTF-8 text atomically."""
    with atomic_path(path) as partial:
        partial.write_text(text, encoding='utf-8')
