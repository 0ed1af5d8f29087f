"""Timing two jobs fairly, and a job's peak memory."""

import ctypes
import gc
import re
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import cv2
import torch
from mmengine.logging import MMLogger
from mmengine.registry import init_default_scope

Job = Callable[[], object]


class Contest(NamedTuple):
    """Our way of doing some work and a peer's, each covering `units` pairs, images or files."""

    ours: Job
    peer: Job
    units: int
    rounds: int


def prepare_process() -> None:
    """One thread, MMDetection's registries, and no log between the results."""
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    init_default_scope('mmdet')
    MMLogger.get_instance('benchmark', log_level='ERROR')


def _seconds(job: Job) -> float:
    start = time.perf_counter()
    job()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - start


def median_seconds(jobs: list[Job], rounds: int) -> list[float]:
    """Each job's median time, after a warm-up. They take turns, so drift affects all alike."""
    times = [[_seconds(job) for job in jobs] for _ in range(rounds + 1)][1:]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def _resident_megabytes(key: str) -> float:
    status = Path('/proc/self/status').read_text()
    return int(re.findall(rf'{key}:\s+(\d+)', status)[0]) / 1024


def peak_megabytes(job: Job) -> float | None:
    """How far a job raises the process's resident memory. Only Linux can tell."""
    if sys.platform != 'linux':
        return None
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # Or the job would reuse freed pages, and seem to need none.
    Path('/proc/self/clear_refs').write_text('5')  # Resets this process's high-water mark.
    before = _resident_megabytes('VmRSS')
    job()
    return _resident_megabytes('VmHWM') - before
