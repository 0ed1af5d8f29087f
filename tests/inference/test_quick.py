"""The layers that predict on a CPU give what torch's own give."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from mmcrrs.inference.quick import products
from mmcrrs.inference.quick.layers import DirectConv
from mmcrrs.inference.quick.products import ACTIVATIONS, Context, Product
from mmcrrs.inference.quick.sampling import sample_features
from mmcrrs.models.refiners import base


@pytest.fixture(params=[True, False], ids=['oneDNN', 'plain'])
def way(request, monkeypatch):
    if request.param and not torch.backends.mkldnn.is_available():
        pytest.skip('needs oneDNN')
    monkeypatch.setattr(products, 'USE_ONEDNN', request.param)
    monkeypatch.setattr(torch.backends.mkldnn, 'is_available', lambda: request.param)
    torch.manual_seed(0)


@pytest.mark.parametrize('after', ACTIVATIONS)
def test_a_product_of_any_shape_is_the_linear_layer(way, after):
    sizes = np.random.default_rng(0).integers(1, (320, 900, 100), (12, 3)).tolist()
    for rows, depth, columns in [(0, 3, 2), (1, 1, 1), (144, 384, 32), (145, 385, 33), *sizes]:
        x, weight = 3 * torch.randn(rows, depth), torch.randn(columns, depth) / depth**0.5
        bias = torch.randn(columns) if rows % 2 else None
        exact = functional.linear(x.double(), weight.double()) + (0 if bias is None else bias)
        found = Product(weight, bias, torch.float32, after)(x)
        torch.testing.assert_close(found, ACTIVATIONS[after](exact).float(), atol=3e-5, rtol=1e-5)


@pytest.mark.parametrize(('tokens', 'heads', 'width'), [(1, 1, 1), (50, 3, 10), (401, 2, 64)])
def test_some_tokens_attend_to_the_newest_keys_and_values_of_all(way, tokens, heads, width):
    context = Context(tokens, heads, width, torch.float32)
    inputs = torch.zeros(tokens, 3, heads, width)
    for places in (torch.arange(tokens), torch.randperm(tokens)[:7]):
        inputs[places] = 3 * torch.randn(len(places), 3, heads, width)
        query, key, value = inputs.double().permute(1, 2, 0, 3)
        exact = ((query @ key.mT / width**0.5).softmax(2) @ value).transpose(0, 1).flatten(1)
        found = context.attend(inputs[places], places)
        torch.testing.assert_close(found, exact[places].float(), atol=1e-4, rtol=1e-4)


@torch.no_grad()
def test_a_direct_convolution_is_the_plain_one(way):
    conv, maps = torch.nn.Conv2d(5, 7, 3, 2, 1), torch.randn(2, 5, 9, 12)
    found = DirectConv(conv, True, torch.float32)(maps)
    torch.testing.assert_close(found, functional.silu(conv(maps)))


@pytest.mark.parametrize('layout', [torch.channels_last, torch.contiguous_format])
def test_samples_are_grid_samples_also_outside_the_map(layout):
    torch.manual_seed(0)
    maps = torch.randn(3, 5, 9, 12).contiguous(memory_format=layout)[:, :, 1:-1, 1:-1]
    points, image = 16 * torch.rand(6, 200, 2) - 3, torch.arange(6) % 3
    points[0, :2] = torch.tensor([[1e30, -torch.inf], [9.5, 6.5]])
    expected = base.sample_features(maps, points.clamp(-99, 99), image)
    torch.testing.assert_close(sample_features(maps, points, image), expected)
    assert sample_features(maps, points * torch.nan, image).shape == expected.shape
