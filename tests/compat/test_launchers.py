"""Ranks that Slurm or Open MPI would start, on a CPU and on the loopback interface."""

import os
import socket
import subprocess
import sys
from unittest import mock

import pytest
import torch
from mmengine.dist import get_backend
from support import ROOT, tiny_config

from mmcrrs.engine.running import build_runner
from mmcrrs.errors import InputError

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason='tests the CPU path')

MPI = dict(
    OMPI_COMM_WORLD_RANK='0',
    OMPI_COMM_WORLD_SIZE='1',
    OMPI_COMM_WORLD_LOCAL_RANK='0',
    OMPI_COMM_WORLD_LOCAL_SIZE='1',
)
SLURM = dict(SLURM_PROCID='0', SLURM_NTASKS='1', SLURM_NODELIST='node[1-2]')
PLUGIN = """
import torch
from mmdet.registry import HOOKS
from mmengine.hooks import Hook
from mmcrrs.compat import overflow

overflow.computes_in_float16 = lambda *_: True

@HOOKS.register_module()
class OverflowOnRankOne(Hook):
    def before_train(self, runner):
        runner.model.module.backbone.stem.conv.conv.register_forward_hook(
            lambda _, __, out: out * torch.inf if (runner.rank, runner.iter) == (1, 1) else out
        )

    def after_train(self, runner):
        torch.save(runner.model.module.state_dict(), f'{runner.work_dir}/rank{runner.rank}.pt')
"""


@pytest.fixture(autouse=True)
def cluster(tmp_path):
    """A free port, and an `scontrol` whose first host is this machine."""
    scontrol = tmp_path / 'scontrol'
    scontrol.write_text('#!/bin/sh\necho 127.0.0.1\necho 127.0.0.2\n')
    scontrol.chmod(0o755)
    with socket.socket() as free:
        free.bind(('127.0.0.1', 0))
        port = str(free.getsockname()[1])
    path = f'{tmp_path}{os.pathsep}{os.environ["PATH"]}'
    with mock.patch.dict(os.environ, PATH=path, MASTER_PORT=port, MKL_NUM_THREADS='1'):
        os.environ.pop('MASTER_ADDR', None)
        yield
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()


@pytest.mark.parametrize(('launcher', 'variables'), [('slurm', SLURM), ('mpi', MPI)])
def test_a_rank_starts_with_gloo(launcher, variables, scenes, tmp_path):
    os.environ.update(variables)
    runner = build_runner(tiny_config(scenes, tmp_path / 'run', options=dict(launcher=launcher)))
    assert (runner.distributed, get_backend()) == (True, 'gloo')
    assert (os.environ['MASTER_ADDR'], os.environ['LOCAL_RANK']) == ('127.0.0.1', '0')


@pytest.mark.parametrize(
    ('launcher', 'variables', 'message'),
    [
        ('slurm', {}, 'that srun starts, and this one lacks SLURM_PROCID'),
        ('pytorch', {}, 'that torchrun starts'),
        ('mpi', MPI | dict(OMPI_COMM_WORLD_SIZE='2'), 'mpirun -x MASTER_ADDR=HOST'),
    ],
)
def test_a_rank_that_cannot_find_the_others_says_why(
    launcher, variables, message, scenes, tmp_path
):
    os.environ.update(variables)
    with pytest.raises(InputError, match=message):
        build_runner(tiny_config(scenes, tmp_path / 'run', options=dict(launcher=launcher)))


@pytest.mark.modern
def test_two_slurm_ranks_train_and_stay_in_step_when_one_overflows(scenes, tmp_path):
    (tmp_path / 'plugin.py').write_text(PLUGIN)
    cfg = tiny_config(scenes, tmp_path / 'run', options={'train_dataloader.batch_size': 2})
    cfg.default_hooks.overflow = dict(type='OverflowOnRankOne')
    cfg.custom_imports.imports.append('plugin')
    cfg.dump(str(tmp_path / 'two.py'))
    os.environ.update(SLURM, SLURM_NTASKS='2', PYTHONPATH=f'{ROOT}{os.pathsep}{tmp_path}')
    command = [sys.executable, ROOT / 'tools/train.py', tmp_path / 'two.py', '--launcher', 'slurm']
    ranks = [
        subprocess.Popen(command, env=dict(os.environ, SLURM_PROCID=rank, SLURM_LOCALID=rank))
        for rank in '01'
    ]
    try:
        assert [rank.wait(timeout=300) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    first, second = (torch.load(tmp_path / f'run/rank{rank}.pt') for rank in (0, 1))
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    assert first['backbone.stem.conv.bn.num_batches_tracked'] == 2  # Of three steps.
