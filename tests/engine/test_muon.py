import copy

import pytest
import torch

from mmcrrs.engine.muon import MuonAdamW, orthogonalise


@pytest.mark.parametrize('shape', [(32, 90), (90, 32)])
def test_orthogonalising_keeps_the_singular_vectors_and_evens_their_values(shape):
    matrix = torch.randn(shape) * torch.linspace(0.1, 3, shape[1])
    u, _, vh = torch.linalg.svd(matrix, full_matrices=False)
    inner = u.T @ orthogonalise(matrix) @ vh.T
    assert inner.diag().min() > 0.65 and inner.diag().max() < 1.25
    torch.testing.assert_close(inner, inner.diag().diag(), atol=1e-3, rtol=0)


def step(model, optimiser):
    optimiser.zero_grad()
    torch.manual_seed(1)
    model(torch.randn(4, 8, 6, 6)).square().mean().backward()
    optimiser.step()


def test_hidden_layers_take_steps_of_adams_size_and_the_rest_take_adams_own():
    ours = torch.nn.Sequential(torch.nn.Conv2d(8, 32, 3), torch.nn.Conv2d(32, 32, 1))
    start, theirs = copy.deepcopy(ours), copy.deepcopy(ours)
    step(ours, MuonAdamW(ours.parameters(), lr=0.01, weight_decay=0))
    step(theirs, torch.optim.AdamW(theirs.parameters(), lr=0.01, weight_decay=0))
    assert torch.equal(ours[0].bias, theirs[0].bias)
    moved = (ours[0].weight - start[0].weight).square().mean().sqrt()
    assert moved.item() == pytest.approx(0.002, rel=0.3)


def test_its_state_resumes():
    model = torch.nn.Conv2d(8, 32, 3)
    optimiser = MuonAdamW(model.parameters())
    step(model, optimiser)
    twin = copy.deepcopy(model)
    resumed = MuonAdamW(twin.parameters())
    resumed.load_state_dict(copy.deepcopy(optimiser.state_dict()))
    step(model, optimiser)
    step(twin, resumed)
    torch.testing.assert_close(twin.state_dict(), model.state_dict(), atol=0, rtol=0)
