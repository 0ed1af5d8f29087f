"""Keeps torch's threads working when another process is busy too.

By default a waiting OpenMP thread spins for milliseconds. When another process takes a core, each
of a step's many parallel operators then costs a whole time slice. A short spin still bridges the
gaps between operators on an idle machine.

This module must not import torch when it loads: OpenMP reads its settings as torch is imported.
"""

import ctypes
import os
import sys
import threading

# GNU's runtime counts spins, 300,000 by default. LLVM's and Intel's count milliseconds, 200.
SHORT_WAITS = {'GOMP_SPINCOUNT': '2000', 'KMP_BLOCKTIME': '0'}


def _runtime() -> ctypes.CDLL:
    """The OpenMP that torch uses: symbols are looked up in a library's dependencies too."""
    import torch

    return ctypes.CDLL(torch._C.__file__)


def _hold_sleeping_team(runtime: ctypes.CDLL, size: int, ready: threading.Event) -> None:
    """A team's threads live as long as the thread that started them."""
    nothing = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: None)
    runtime.GOMP_parallel(nothing, None, size, 0)
    ready.set()
    threading.Event().wait()


def _shorten_running_waits() -> None:
    import torch

    if (threads := torch.get_num_threads()) == 1:
        return
    runtime = _runtime()
    if hasattr(runtime, 'kmp_set_blocktime'):
        runtime.kmp_set_blocktime(int(SHORT_WAITS['KMP_BLOCKTIME']))
    elif sys.platform == 'linux' and hasattr(runtime, 'GOMP_parallel'):
        # GNU's has no such call, but it spins only 100 times once it has more threads than cores.
        size, ready = max(2, len(os.sched_getaffinity(0)) - threads + 2), threading.Event()
        threading.Thread(
            target=_hold_sleeping_team, args=(runtime, size, ready), daemon=True
        ).start()
        ready.wait()


def shorten_waits() -> None:
    """Shorten the waits here and in child processes, unless the user has chosen how to wait."""
    if any(name in os.environ for name in ('OMP_WAIT_POLICY', *SHORT_WAITS)):
        return
    os.environ.update(SHORT_WAITS)
    if 'torch' in sys.modules:
        _shorten_running_waits()


def keep_teams_whole() -> None:
    """Undo what conda's OpenCV does as it loads: it lets OpenMP use fewer threads under load.

    A convolution's backward pass then waits for ever for a thread that was never started.
    """
    import cv2  # noqa: F401

    if hasattr(runtime := _runtime(), 'omp_set_dynamic'):
        runtime.omp_set_dynamic(0)
