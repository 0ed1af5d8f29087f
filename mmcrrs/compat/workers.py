"""Loader workers that start as new interpreters, as they do on Windows and macOS.

Such a worker imports each class as it unpickles it. If one of MMDetection's comes first, as with
mosaic, that import fails on mmcv-lite. The class of the process itself is unpickled before
anything that it holds, so the ones here make the worker import mmcrrs first.
"""

import multiprocessing
import sys
from multiprocessing import context, process

import cv2
from torch.utils.data import DataLoader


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


def import_mmcrrs_in_workers(loader: DataLoader) -> None:
    """Make the loader's workers import mmcrrs first. They start by the same method as before."""
    method = (loader.multiprocessing_context or multiprocessing).get_start_method()
    if loader.num_workers and method in _CONTEXTS:
        loader.multiprocessing_context = _CONTEXTS[method]
