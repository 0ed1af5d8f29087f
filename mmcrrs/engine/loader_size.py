"""The loader settings that suit this machine, for those that a config leaves out."""

import os
from typing import Any

import torch
from mmengine.device import get_device
from mmengine.dist import get_world_size

# So many workers feed any one GPU.
MAX_WORKERS = 8
# On a CPU the network is the slow part, and gets most cores.
CPU_CORES_A_WORKER = 8


def _own_cores() -> int:
    """This rank's share of the cores that the run may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, 'sched_getaffinity') else os.cpu_count()
    ranks = os.environ.get('LOCAL_WORLD_SIZE') or min(get_world_size(), torch.cuda.device_count())
    return (cores or 1) // max(1, int(ranks))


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
