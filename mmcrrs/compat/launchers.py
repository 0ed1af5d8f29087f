"""Starting the ranks of a run under torchrun, Slurm or Open MPI, with or without GPUs."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from mmengine.device import get_device

from ..errors import InputError, require_choice
from .patching import swapped

# For each launcher, the command that starts the ranks and the variables that it gives them.
LAUNCHERS = {
    'pytorch': ('torchrun', ('RANK', 'WORLD_SIZE', 'MASTER_ADDR', 'MASTER_PORT')),
    'slurm': ('srun', ('SLURM_PROCID', 'SLURM_NTASKS', 'SLURM_NODELIST')),
    'mpi': (
        "Open MPI's mpirun",
        ('OMPI_COMM_WORLD_RANK', 'OMPI_COMM_WORLD_SIZE', 'OMPI_COMM_WORLD_LOCAL_RANK'),
    ),
}


def _check_launched(launcher: str) -> None:
    command, variables = LAUNCHERS[require_choice('launcher', launcher, tuple(LAUNCHERS))]
    if missing := [name for name in variables if name not in os.environ]:
        raise InputError(
            f'--launcher {launcher} is for processes that {command} starts, '
            f'and this one lacks {", ".join(missing)}'
        )


def _complete_mpi_variables() -> None:
    """MMEngine picks a rank's GPU by `LOCAL_RANK`, but sets that only under Slurm."""
    os.environ['LOCAL_RANK'] = os.environ['OMPI_COMM_WORLD_LOCAL_RANK']
    if os.environ.get('OMPI_COMM_WORLD_LOCAL_SIZE') == os.environ['OMPI_COMM_WORLD_SIZE']:
        os.environ.setdefault('MASTER_ADDR', '127.0.0.1')
    if 'MASTER_ADDR' not in os.environ:
        raise InputError("--launcher mpi needs rank 0's host: pass mpirun -x MASTER_ADDR=HOST")


@contextmanager
def launching(launcher: str, dist_cfg: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    """Give the `dist_cfg` with which MMEngine can start this rank inside the block."""
    _check_launched(launcher)
    if launcher == 'mpi':
        _complete_mpi_variables()
    if get_device() != 'cpu':
        yield dist_cfg
        return
    os.environ.setdefault('LOCAL_RANK', '0')
    if launcher == 'slurm':  # Without this, MMEngine divides by the number of GPUs.
        os.environ.setdefault('SLURM_LOCALID', '0')
    with swapped(torch.cuda, 'set_device', lambda device: None):  # MMEngine always calls it.
        yield {**dist_cfg, 'backend': 'gloo'}
