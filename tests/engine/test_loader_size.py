import os

import pytest

from mmcrrs.engine import loader_size


@pytest.mark.parametrize(
    ('device', 'cores', 'ranks', 'workers'),
    [
        ('cpu', 2, 1, 0),
        ('cpu', 32, 1, 4),
        ('cuda', 1, 1, 1),
        ('cuda', 16, 4, 3),
        ('cuda', 64, 2, 8),
    ],
)
def test_workers_follow_this_ranks_cores(monkeypatch, device, cores, ranks, workers):
    monkeypatch.setattr(loader_size, 'get_device', lambda: device)
    monkeypatch.setattr(os, 'sched_getaffinity', lambda _: range(cores), raising=False)
    monkeypatch.setenv('LOCAL_WORLD_SIZE', str(ranks))
    loader_size.fit_loader(loader := {}, training=True)
    assert (loader['num_workers'], loader['persistent_workers']) == (workers, workers > 0)
    assert loader['pin_memory'] == (device == 'cuda')


def test_a_configs_own_settings_stay(monkeypatch):
    monkeypatch.setattr(loader_size, 'get_device', lambda: 'cuda')
    stated = dict(num_workers=20, pin_memory=False, persistent_workers=False)
    loader_size.fit_loader(loader := dict(stated), training=True)
    assert loader == stated
