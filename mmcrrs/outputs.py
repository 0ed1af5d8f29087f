"""The check that a tool makes before it writes anything."""

from collections.abc import Iterable
from pathlib import Path

from .errors import InputError

RIG_LOG_NAME = 'objects.jsonl'


def _identity(path: Path) -> tuple[int, int]:
    """The same for two names of one file: through a link, or on a disk that ignores case."""
    status = path.stat()
    return status.st_dev, status.st_ino


def refuse_other_run(mark: Path) -> None:
    """Refuse a folder that has another tool's main file, whose video and counts would be lost."""
    if mark.exists():
        raise InputError(f'{mark.parent} holds a run of another tool: write elsewhere')


def check_outputs(outputs: Iterable[Path], inputs: Iterable[Path], overwrite: bool) -> None:
    """Refuse to replace an earlier output unasked, and an input ever."""
    existing = [path for path in outputs if path.exists()]
    sources = {_identity(path) for path in inputs if existing and path.exists()}
    for path in existing:
        if _identity(path) in sources:
            raise InputError(f'{path}: this is an input, and would be overwritten; write elsewhere')
    if existing and not overwrite:
        raise InputError(f'{existing[0]} already exists: write elsewhere, or pass --overwrite')
