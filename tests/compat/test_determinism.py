"""`randomness.deterministic=True`, with the operators that a GPU would run."""

import os
from unittest import mock

import pytest
import torch
from support import tiny_config
from torch.utils._python_dispatch import TorchDispatchMode

from mmcrrs.engine.running import build_runner
from mmcrrs.geometry import overlap
from mmcrrs.models.refiners.base import sample_features

# From the list in the documentation of `torch.use_deterministic_algorithms`.
RAISE_ON_CUDA = {
    *(
        f'{name}_backward'
        for name in ('grid_sampler_2d', 'upsample_bilinear2d', 'reflection_pad2d')
    ),
    *('_adaptive_avg_pool2d_backward', 'adaptive_max_pool2d_backward', 'nll_loss_forward'),
    *('put_', 'histc', 'bincount', 'kthvalue', 'median', 'cumsum'),
}


class FloatOperators(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = set()

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if args and isinstance(args[0], torch.Tensor) and args[0].is_floating_point():
            self.names.add(operator.overloadpacket.__name__)
        return operator(*args, **(kwargs or {}))


@pytest.fixture(autouse=True)
def switched_back(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, 'deterministic', False)
    with mock.patch.dict(os.environ):
        yield
    torch.use_deterministic_algorithms(False)


@pytest.mark.parametrize('kind', ['RayRefiner', 'ContourRefiner'])
def test_a_step_with_a_refiner_runs_nothing_that_cuda_refuses(scenes, tmp_path, monkeypatch, kind):
    monkeypatch.setattr('mmcrrs.models.assigner._bounds_pay', lambda _: True)
    monkeypatch.setattr(overlap, '_is_fused', lambda tensor: False)
    options = {'randomness.deterministic': True, 'model.bbox_head.refiner': dict(type=kind)}
    runner = build_runner(tiny_config(scenes, tmp_path, 'yolox_s_crrs.py', options))
    batch = next(iter(runner.train_dataloader))
    wrapper = runner.build_optim_wrapper(runner.optim_wrapper)
    with FloatOperators() as operators:
        losses = runner.model.train_step(batch, wrapper)
    assert losses['loss_refined'] > 0
    assert 'convolution_backward' in operators.names
    assert operators.names & RAISE_ON_CUDA == set()
    assert os.environ['CUBLAS_WORKSPACE_CONFIG'] in (':4096:8', ':16:8')


@pytest.mark.parametrize('stars', [0, 40])
def test_the_deterministic_samples_and_gradients_are_those_of_grid_sample(stars):
    maps = torch.randn(3, 4, 6, 9, dtype=torch.float64, requires_grad=True)
    points = torch.rand(stars, 7, 2, dtype=torch.float64) * 13 - 2  # Some are outside.
    points[:, 0] = points[:, 0].floor() + 0.5  # At the centres of cells.
    image, weights, results = torch.arange(stars) % 3, torch.randn(stars, 7, 4), []
    for deterministic in (False, True):
        torch.use_deterministic_algorithms(deterministic)
        samples = sample_features(maps, points, image)
        results.append((samples, *torch.autograd.grad((samples * weights).sum(), maps)))
    torch.testing.assert_close(*results)
