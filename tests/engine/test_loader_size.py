"""How many workers a run gets, on machines that the tests make up."""

import os
import socket

import pytest
from support import tiny_config

from mmcrrs.engine import loader_size
from mmcrrs.engine.running import build_runner


@pytest.fixture
def workers_of(monkeypatch):
    """Gives each rank's number of workers, from its host and the cores that it may use."""

    def fit(ranks, gather):
        monkeypatch.setattr(loader_size, 'all_gather_object', gather, raising=False)
        for host, cores in ranks:
            monkeypatch.setattr(socket, 'gethostname', lambda host=host: host)
            monkeypatch.setattr(os, 'sched_getaffinity', lambda _, own=cores: own, raising=False)
            loader_size.fit_loader(loader := {}, training=True)
            yield loader['num_workers']

    def workers(device, ranks):
        monkeypatch.setattr(loader_size, 'get_device', lambda: device)
        monkeypatch.setenv('LOCAL_WORLD_SIZE', str(sum(host == 'a' for host, _ in ranks)))
        sent = []
        list(fit(ranks, lambda own: sent.append(own) or [own]))
        return list(fit(ranks, lambda _: sent))

    return workers


@pytest.mark.parametrize(
    'ranks',
    [
        [('a', range(24))] * 4,
        [('a', range(start, start + 6)) for start in (0, 6, 12, 18)],
        [('a', range(start, start + 12)) for start in (0, 0, 12, 12)],
        [(host, range(12)) for host in 'aabb'],
    ],
    ids=['torchrun', 'Slurm, bound to cores', 'Open MPI, bound to sockets', 'two machines'],
)
def test_four_ranks_and_their_workers_fill_24_cores_however_they_are_bound(workers_of, ranks):
    assert [1 + workers for workers in workers_of('cuda', ranks)] == [6, 6, 6, 6]


@pytest.mark.parametrize(('cores', 'workers'), [(2, 0), (8, 1)])
def test_a_cpu_run_gets_a_loader_that_works(cores, workers, scenes, tmp_path, monkeypatch):
    monkeypatch.setattr(os, 'sched_getaffinity', lambda _: range(cores), raising=False)
    cfg = tiny_config(scenes, tmp_path, options={'train_dataloader.prefetch_factor': 2})
    del cfg.train_dataloader['num_workers']
    loader = build_runner(cfg).train_dataloader
    assert (loader.num_workers, loader.pin_memory) == (workers, False)
    assert sum(len(batch['inputs']) for batch in loader) == len(loader.dataset)


def test_a_configs_own_settings_stay(monkeypatch):
    monkeypatch.setattr(loader_size, 'get_device', lambda: 'cuda')
    stated = dict(num_workers=20, pin_memory=False, persistent_workers=False)
    loader_size.fit_loader(loader := dict(stated), training=True)
    assert loader == stated
    loader_size.fit_loader(loader := {}, training=True)
    assert loader['pin_memory'] and loader['persistent_workers']
