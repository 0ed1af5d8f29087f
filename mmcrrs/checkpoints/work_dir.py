"""The one rule for what a run may overwrite: only what that same run wrote.

A work directory holds its first run, and each later one in `run_2/`, `run_3/` and so on. A run goes
on in a folder only by resuming from that folder's last save.
"""

import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from ..errors import InputError
from ..files import free_path, write_text
from ..weights import SHIPPED

_SAVES = ('epoch_*.pth', 'iter_*.pth')
_BEST = 'best_*.pth'


def _newest(folder: Path, *patterns: str) -> Path | None:
    files = (path for pattern in patterns for path in folder.glob(pattern))
    return max(files, key=os.path.getmtime, default=None)


def last_save(folder: Path) -> Path | None:
    """The last complete save of the run in this very folder, even if that has moved since."""
    pointer = folder / 'last_checkpoint'
    if pointer.exists() and (recorded := pointer.read_text().strip()):
        for path in (folder / recorded.replace('\\', '/').rsplit('/')[-1], Path(recorded)):
            if path.exists():
                return path
    # The run was killed between a save and the end of its note in `last_checkpoint`.
    return _newest(folder, *_SAVES)


def holds_a_run(folder: Path) -> bool:
    """Whether a run has saved anything in this very folder."""
    return bool(last_save(folder) or _newest(folder, _BEST))


def _runs(work_dir: str | Path) -> dict[int, Path]:
    """The folders that hold a run, by number."""
    later = {path.name[4:]: path for path in Path(work_dir).glob('run_*')}
    folders = {1: Path(work_dir)} | {int(n): path for n, path in later.items() if n.isdecimal()}
    return {number: folders[number] for number in sorted(folders) if holds_a_run(folders[number])}


def latest_run(work_dir: str | Path) -> Path:
    """The folder of the latest run that has saved anything, or else the work directory."""
    return [Path(work_dir), *_runs(work_dir).values()][-1]


def latest_checkpoint(work_dir: str | Path) -> Path | None:
    """The last save of the latest run."""
    return last_save(latest_run(work_dir))


def best_save(folder: Path) -> Path | None:
    """The best save by validation of the run in this very folder."""
    return _newest(folder, 'best_polygon_mAP_[ei]*.pth') or _newest(folder, _BEST)


def find_checkpoint(source: str | Path, best: bool = False) -> str | Path:
    """A checkpoint as it is given, or a work directory's last one or else its `best` one."""
    if not os.path.isdir(source) or (str(source) in SHIPPED and not _runs(source)):
        return source
    run = latest_run(source)
    choices = [last_save(run), best_save(run)]
    if not (found := next(filter(None, choices[::-1] if best else choices), None)):
        raise InputError(f'{source}: no checkpoint in this folder')
    return found


def resume_point(work_dir: str | Path, load_from: str | None) -> Path | None:
    """What `--resume` continues from. A fine-tune never continues the run that it starts from."""
    last = latest_checkpoint(work_dir)
    is_source = last and load_from and Path(load_from).resolve().parent == last.resolve().parent
    return None if is_source else last


@contextmanager
def claim_folder(work_dir: str | Path, resumed: str | None) -> Iterator[Path]:
    """Hold the folder for a run that resumes from this checkpoint or, with None, starts afresh."""
    runs = _runs(work_dir)
    resumed_path = Path(resumed).resolve() if resumed else None
    own = [f for f in runs.values() if (last := last_save(f)) and last.resolve() == resumed_path]
    numbers = itertools.count(max(runs, default=0) + 1)
    for folder in own[-1:] or (Path(work_dir, f'run_{n}' if n > 1 else '') for n in numbers):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(folder / '.training', timeout=0).acquire()
        except Timeout:
            continue
        with lock:
            if own or not holds_a_run(folder):  # Another run may have ended here just now.
                yield folder
                return
    raise InputError(f'{own[-1]}: this run is still training in another process')


def write_new(path: Path, text: str) -> Path:
    """Write text under this name or, if a different file has it, under the next free one."""
    lines = text.encode().splitlines()
    free = free_path(
        path, lambda other: other.is_file() and other.read_bytes().splitlines() == lines
    )
    if not free.exists():
        write_text(free, text)
    return free
