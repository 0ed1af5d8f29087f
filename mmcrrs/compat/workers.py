"""Loader workers that start on any platform, send whole batches, and end with their training.

On Windows and macOS a worker is a new interpreter, which imports each class as it unpickles it. If
one of MMDetection's comes first, as with mosaic, that import fails on mmcv-lite. The class of the
process itself is unpickled before anything that it holds, so the ones here import mmcrrs first.
"""

import multiprocessing
import os
import sys
import threading
from collections.abc import Callable
from functools import partial
from multiprocessing import context, process

import cv2
from torch.utils.data import DataLoader

from .batches import collate_for_sending


class _Worker(process.BaseProcess):
    """Keeps the parent's limit on OpenCV's threads, which only a fork inherits."""

    def start(self) -> None:
        self.opencv_threads = cv2.getNumThreads()
        super().start()

    def run(self) -> None:
        cv2.setNumThreads(self.opencv_threads)
        super().run()


class _SpawnedWorker(_Worker, context.SpawnProcess):
    pass


class _SpawnContext(context.SpawnContext):
    Process = _SpawnedWorker


_CONTEXTS: dict[str | None, context.BaseContext] = {'spawn': _SpawnContext()}

if sys.platform != 'win32':

    class _ServedWorker(_Worker, context.ForkServerProcess):
        pass

    class _ForkServerContext(context.ForkServerContext):
        Process = _ServedWorker

    _CONTEXTS['forkserver'] = _ForkServerContext()


def start_method() -> str:
    """How the user has chosen to start processes, or else how this platform does."""
    chosen = multiprocessing.get_start_method(allow_none=True)
    return chosen or multiprocessing.get_all_start_methods()[0]


def _end_with_parent() -> None:
    """torch's workers see that their parent has died, and then wait for it to take their batches.

    The pipe that `join` watches stays open while a later fork of the parent lives, so this also
    looks at who the parent is.
    """
    parent, parent_id = multiprocessing.parent_process(), os.getppid()
    assert parent is not None
    while parent.is_alive() and os.getppid() == parent_id:
        parent.join(1)
    os._exit(1)


def _start_worker(own_start: Callable[[int], None] | None, worker_id: int) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    if own_start is not None:
        own_start(worker_id)


def mend_workers(loader: DataLoader) -> None:
    """Give a loader's workers all that. They start by the same method as before."""
    if not loader.num_workers:
        return
    loader.worker_init_fn = partial(_start_worker, loader.worker_init_fn)
    loader.collate_fn = partial(collate_for_sending, loader.collate_fn)
    method = (loader.multiprocessing_context or multiprocessing).get_start_method()
    if method in _CONTEXTS:
        loader.multiprocessing_context = _CONTEXTS[method]
