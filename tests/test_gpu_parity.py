"""A training step gives the same losses and gradients by the GPU's code as by the CPU's."""

import copy

import numpy as np
import pytest
import torch
from mmdet.registry import MODELS
from support import instances_of, random_stars

from mmcrrs.geometry import overlap, star_to_polygon
from mmcrrs.models.refiners import base

needs_a_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason='needs a GPU')


def step(head, features, batch, device):
    head = copy.deepcopy(head).to(device)
    features = [level.to(device) for level in features]
    batch = [instances.to(device) for instances in batch]
    losses = head.loss_by_feat(*head(features), batch, features=features)
    sum(losses.values()).backward()
    gradients = [p.grad.flatten() for p in head.parameters() if p.grad is not None]
    return {name: loss.item() for name, loss in losses.items()}, torch.cat(gradients).cpu()


@pytest.mark.parametrize('device', ['cpu', pytest.param('cuda', marks=needs_a_gpu)])
@pytest.mark.parametrize('refiner', [None, 'RayRefiner', 'ContourRefiner'])
def test_a_step_agrees_with_the_cpus_kernel(device, refiner, monkeypatch):
    monkeypatch.setattr(base, 'JITTER', 0)  # Each device draws other noise.
    monkeypatch.setattr(torch.backends.cudnn, 'allow_tf32', False)
    extra = dict(truth='outline', refiner=dict(type=refiner)) if refiner else {}
    shape = dict(num_classes=2, in_channels=8, feat_channels=8)
    head = MODELS.build(dict(type='MultiPointYOLOXHead', **shape, **extra))
    features = [torch.randn(2, 8, side, side) for side in (24, 12, 6)]
    batch = [instances_of(random_stars(np.random.default_rng(i), 3, spread=60)) for i in range(2)]
    for instances in batch:
        instances.outlines = star_to_polygon(instances.stars)
    expected, expected_gradient = step(head, features, batch, 'cpu')
    monkeypatch.setattr(overlap, '_is_fused', lambda tensor: False)
    monkeypatch.setattr('mmcrrs.models.assigner._bounds_pay', lambda _: True)
    found, gradient = step(head, features, batch, device)
    assert found == pytest.approx(expected, rel=1e-3)
    assert (gradient - expected_gradient).norm() < 1e-2 * expected_gradient.norm()
