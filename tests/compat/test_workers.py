"""Loader workers, also on platforms without `fork` or without Unix's modules."""

import ast
import multiprocessing
import os
import signal
import sys
import time
from pathlib import Path

import pytest
import torch
from mmengine.dataset import pseudo_collate
from mmengine.structures import InstanceData
from support import CONFIGS, ROOT, tiny_config
from torch.utils.data import DataLoader

from mmcrrs.apis import load_config, run_training
from mmcrrs.compat import load_checkpoint, workers
from mmcrrs.engine.running import build_runner

UNIX_ONLY = {'fcntl', 'grp', 'posix', 'pty', 'pwd', 'resource', 'syslog', 'termios', 'tty'}


@pytest.fixture(autouse=True)
def start_method_restored():
    method = multiprocessing.get_start_method()
    yield
    multiprocessing.set_start_method(method, force=True)


def test_neither_a_config_nor_the_runner_forces_fork(scenes, tmp_path):
    assert 'mp_start_method' not in load_config(CONFIGS / 'yolox_s_crrs.py').env_cfg.mp_cfg
    multiprocessing.set_start_method('spawn', force=True)
    build_runner(tiny_config(scenes, tmp_path))
    assert multiprocessing.get_start_method() == 'spawn'


@pytest.mark.modern
@pytest.mark.parametrize(
    'start',
    [
        {'env_cfg.mp_cfg.mp_start_method': 'spawn'},
        {'train_dataloader.multiprocessing_context': 'forkserver'},
    ],
)
def test_mosaic_trains_with_workers_that_are_not_forked(start, scenes, tmp_path):
    options = dict(start, val_cfg=None, val_dataloader=None, val_evaluator=None)
    options |= {'train_dataloader.num_workers': 1, 'default_hooks.mosaic_off': None}
    run_training(tiny_config(scenes, tmp_path, 'yolox_s_crrs_mosaic.py', options))
    assert load_checkpoint(tmp_path / 'epoch_1.pth')['meta']['iter'] == 3


def imported_names(path):
    for node in ast.walk(ast.parse(path.read_text(encoding='utf-8'))):
        if isinstance(node, ast.Import):
            yield from (part for alias in node.names for part in alias.name.split('.'))
        elif isinstance(node, ast.ImportFrom):
            yield from (node.module or node.names[0].name).split('.')


def test_only_the_experiments_need_unix():
    paths = [path for path in (ROOT / 'mmcrrs').rglob('*.py') if path.parent.name != 'experiments']
    paths = [path for path in paths if '.mim' not in path.parts]
    paths += [ROOT / 'tools' / f'{name}.py' for name in ('train', 'test', 'predict')]
    found = {path: {*UNIX_ONLY, 'experiments'} & set(imported_names(path)) for path in paths}
    assert {path: names for path, names in found.items() if names} == {}


@pytest.mark.skipif(sys.platform != 'linux', reason='reads /proc')
def test_waiting_batches_hold_few_files_and_arrive_whole(scenes, tmp_path):
    """With pinned memory, a thread receives each batch as soon as it is ready, as `list` does."""
    options = {'train_dataloader.batch_size': 128, 'train_dataloader.num_workers': 1}
    cfg = tiny_config(scenes, tmp_path, options=options)
    cfg.train_dataloader.dataset = dict(cfg.val_dataloader.dataset, indices=[0] * 129)
    loader = build_runner(cfg).train_dataloader
    before = len(os.listdir('/proc/self/fd'))
    first, _ = list(loader)
    assert len(os.listdir('/proc/self/fd')) - before < 32
    assert len(first['inputs']) == 128
    own = loader.dataset[0]
    assert all(torch.equal(image, own['inputs']) for image in first['inputs'])
    assert first['data_samples'][127].img_path == own['data_samples'].img_path


def test_every_kind_of_tensor_survives_the_way_from_a_worker():
    image = torch.arange(300 * 200 * 3).view(300, 200, 3).permute(2, 0, 1)
    odd = [torch.tensor([True]), torch.tensor(2.5).double(), torch.empty(0, 26), image[:, ::2, 5]]
    sent = dict(image=image, odd=InstanceData(metainfo=dict(all=odd)), name='a')
    loader = DataLoader([sent], collate_fn=pseudo_collate, num_workers=1)
    workers.mend_workers(loader)
    (batch,) = loader
    found = [*batch['image'], *batch['odd'][0].all]
    torch.testing.assert_close(found, [image, *odd], atol=0, rtol=0)
    assert (found[0].stride(), batch['name']) == (image.stride(), ['a'])
    assert not any(tensor.is_shared() for tensor in found[1:])


def is_running(process):
    try:
        return Path(f'/proc/{process}/stat').read_text().split()[2] != 'Z'
    except (FileNotFoundError, ProcessLookupError):
        return False


def load_until_killed(cfg, pipe):
    """A training that has stopped reading, while its workers have more than a pipe can hold."""
    loader = build_runner(cfg).train_dataloader
    loader.dataset.pipeline.transforms.append(lambda sample: dict(sample, more=bytes(200_000)))
    next(batches := iter(loader))
    pipe.send([worker.pid for worker in batches._workers])
    time.sleep(60)


@pytest.mark.skipif(sys.platform != 'linux', reason='reads /proc')
def test_workers_end_when_their_training_is_killed(scenes, tmp_path):
    options = {'train_dataloader.num_workers': 2, 'train_dataloader.batch_size': 2}
    options['train_dataloader.multiprocessing_context'] = 'fork'
    cfg, (ours, theirs) = tiny_config(scenes, tmp_path, options=options), multiprocessing.Pipe()
    training = multiprocessing.get_context('fork').Process(
        target=load_until_killed, args=(cfg, theirs)
    )
    training.start()
    theirs.close()
    left, deadline = ours.recv(), time.monotonic() + 20
    assert list(map(is_running, left)) == [True, True]
    training.kill()
    while (left := list(filter(is_running, left))) and time.monotonic() < deadline:
        time.sleep(0.05)
    for process in left:
        os.kill(process, signal.SIGKILL)
    training.join()
    assert left == []
