"""Platforms without `fork`, or without Unix's modules."""

import ast
import multiprocessing

import pytest
from support import CONFIGS, ROOT, tiny_config

from mmcrrs.apis import load_config, run_training
from mmcrrs.compat import load_checkpoint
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
