"""The loader settings that suit this machine, for those that a config leaves out."""

import os
import socket
from collections import Counter
from fractions import Fraction
from typing import Any

from mmengine.device import get_device
from mmengine.dist import all_gather_object

# So many workers feed any one GPU.
MAX_WORKERS = 8
# On a CPU the network is the slow part, and gets most cores.
CPU_CORES_A_WORKER = 8


def _own_cores() -> int:
    """This rank's share of its machine's cores. Every rank must call this.

    torchrun lets all ranks use all cores, and Slurm or Open MPI often binds each to its own.
    """
    allowed = os.sched_getaffinity(0) if hasattr(os, 'sched_getaffinity') else None
    cores = {(socket.gethostname(), core) for core in allowed or range(os.cpu_count() or 1)}
    users = Counter(core for rank in all_gather_object(cores) for core in rank)
    return int(sum(Fraction(1, users[core]) for core in cores))


def fit_loader(loader: dict[str, Any], training: bool) -> None:
    """Fill in `num_workers`, `persistent_workers` and `pin_memory`."""
    cores, device = _own_cores(), get_device()
    workers = cores // CPU_CORES_A_WORKER if device == 'cpu' else max(1, cores - 1)
    loader.setdefault('num_workers', min(workers, MAX_WORKERS if training else MAX_WORKERS // 2))
    loader.setdefault('pin_memory', device == 'cuda')
    loader.setdefault('persistent_workers', training)
    if not loader['num_workers']:  # torch refuses these without workers.
        loader.update(persistent_workers=False, prefetch_factor=None, multiprocessing_context=None)
        loader['timeout'] = 0
