"""One training in a folder of its own: started as a subprocess, resumed, and never mixed up."""

import fcntl
import hashlib
import json
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from mmdet.registry import DATASETS

from ..checkpoints.history import record_digest
from ..checkpoints.work_dir import latest_checkpoint
from ..config.shipped import CONFIG_DIR
from ..config.walking import Settings, changed_keys, nested_dicts
from ..config.writing import write_config
from ..datasets.wrappers import records
from ..engine.running import DIVERGED
from ..errors import InputError, require_count
from ..files import read_json, write_text

TOOLS = CONFIG_DIR.parent / 'tools'
ONE_THREAD = dict.fromkeys(('OMP_NUM_THREADS', 'MKL_NUM_THREADS', 'OPENBLAS_NUM_THREADS'), '1')
Metrics = dict[str, float | None]


class RunFailed(Exception):
    """A training ended without a result. The message is its own last complaint."""


class RunDiverged(RunFailed):
    """It ended on NaN or infinity."""


def require_seed(seed: int) -> None:
    """Refuse a seed that NumPy would."""
    require_count('a seed', seed, 0, 2**32 - 1)


def data_digest(settings: Settings) -> str:
    """Changes with any image or label that a run trains or validates on."""
    digest = hashlib.sha256()
    for node in nested_dicts([settings.get('train_dataloader'), settings.get('val_dataloader')]):
        if 'pipeline' in node and 'dataset' not in node:
            with suppress(InputError, OSError):  # The run itself will name the fault.
                for record in records(DATASETS.build({**node, 'pipeline': []})):
                    digest.update(repr((record_digest(record), record['instances'])).encode())
    return digest.hexdigest()


@contextmanager
def _locked(folder: Path) -> Iterator[int]:
    """Hold a folder. The lock lasts until every process that inherits the descriptor has ended."""
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / '.lock', 'a') as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            print(f'{folder}: waiting for the process that is training here', flush=True)
            fcntl.flock(file, fcntl.LOCK_EX)
        yield file.fileno()


def run_tied(
    command: list[str],
    log: IO[bytes],
    lock: int,
    env: Mapping[str, str],
    stop: threading.Event | None = None,
) -> int:
    """Run a command that ends when this process does or `stop` is set, and return its status."""
    lifeline = [sys.executable, '-I', str(Path(__file__).with_name('lifeline.py')), str(lock)]
    with subprocess.Popen(
        [*lifeline, *command],
        stdin=subprocess.PIPE,
        stdout=log,
        stderr=log,
        env={**os.environ, **env},
        pass_fds=[lock],
        start_new_session=True,
    ) as process:
        while process.poll() is None and not (stop and stop.is_set()):
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.2)
    return process.returncode


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(('127.0.0.1', 0))
        return probe.getsockname()[1]


def _complaint(output: str, status: int) -> str:
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    # With several processes, torchrun's own traceback follows the line that tells the cause.
    if errors := [line.removeprefix('error: ') for line in lines if line.startswith('error: ')]:
        return errors[0]
    if status > 128 or status < 0:
        return f'ended by signal {status - 128 if status > 0 else -status}'
    return next((line for line in lines if 'Error: ' in line), f'exit status {status}')


@dataclass(frozen=True)
class Run:
    """A training with these `settings` and this many `processes`. Its files go in `folder`.

    `data` is its `data_digest`.
    """

    folder: Path
    settings: Settings
    processes: int = 1
    data: str = ''

    @property
    def log(self) -> Path:
        return self.folder / 'output.log'

    def _record(self) -> str:
        return json.dumps(
            {**self.settings, '--processes': self.processes, 'the data': self.data}, indent=1
        )

    def metrics(self) -> Metrics | None:
        """The final validation's metrics, or None if the run has not finished."""
        path = self.folder / 'metrics.json'
        return read_json(path) if path.exists() else None

    def check(self) -> None:
        """Refuse a folder that holds a result or a checkpoint made with other settings."""
        if self.metrics() is None and latest_checkpoint(self.folder) is None:
            return
        record = self.folder / 'settings.json'
        if not record.exists():
            raise InputError(f'{self.folder}: it holds some other training: use a new --work-dir')
        if keys := list(changed_keys(read_json(record), json.loads(self._record()))):
            listed = ', '.join(keys[:5]) + (', ...' if keys[5:] else '')
            raise InputError(
                f'{self.folder}: it was trained with other settings ({listed}). Repeat the earlier '
                'command to continue it, or use a new --work-dir.'
            )

    def _command(self) -> tuple[list[str], dict[str, str]]:
        folder = self.folder.absolute()
        config, flags = str(folder / 'config.py'), ['--work-dir', str(folder), '--resume']
        if self.processes == 1:
            return [sys.executable, str(TOOLS / 'train.py'), config, *flags], {}
        command = ['bash', str(TOOLS / 'dist_train.sh'), config, str(self.processes), *flags]
        return command, {'PYTHON': sys.executable, 'PORT': str(_free_port())}

    def _train(self, lock: int, env: Mapping[str, str], stop: threading.Event | None) -> None:
        command, launch_env = self._command()
        (self.folder / DIVERGED).unlink(missing_ok=True)
        with open(self.log, 'ab+') as log:
            start = log.tell()
            status = run_tied(command, log, lock, {**env, **launch_env}, stop)
            if self.metrics() is None:
                log.seek(start)
                failure = RunDiverged if (self.folder / DIVERGED).exists() else RunFailed
                raise failure(_complaint(log.read().decode(errors='replace'), status))

    def finish(self, one_thread: bool = False, stop: threading.Event | None = None) -> Metrics:
        """Train from wherever the run had got to, and return its metrics.

        Raises:
            RunFailed: if it ends without them. Calling this again tries again.
        """
        with _locked(self.folder) as lock:
            self.check()
            if self.metrics() is None:
                if latest_checkpoint(self.folder) is None:
                    for stale in self.folder.glob('*/vis_data/dwa.json'):
                        stale.unlink()  # That attempt saved nothing, and may have differed.
                write_text(self.folder / 'settings.json', self._record())
                write_config(self.folder / 'config.py', self.settings)
                self._train(lock, ONE_THREAD if one_thread else {}, stop)
            return self.metrics() or {}
