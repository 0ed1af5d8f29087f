"""What the refiners share: their interface, reading features at points, and layers along a ring.

A prior predicts a whole star from one cell, which for a large object is far from most of its edge.
A refiner looks again, at the features under that edge.

Shapes: B images, P priors, n shapes, N rays, V vertices, C channels.
"""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..assigner import Assignment
from ..targets import Predictions, Targets

# In training, stars are first moved and resized at random, by about this share of their size.
JITTER = 0.1
MAX_PASSES = 4


class Refiner(nn.Module):
    """The head builds one with its own `in_channels` and finest `stride`."""

    def __init__(self) -> None:
        super().__init__()
        self.sample = sample_features  # `speed_up` has a quicker one.

    def terms(
        self, maps: Sequence[Tensor], found: Predictions, targets: Targets, positives: Assignment
    ) -> dict[str, Tensor]:
        """Named loss terms, each summed over the positives, from the neck's `maps`."""
        raise NotImplementedError

    def forward(
        self, maps: Sequence[Tensor], stars: Tensor, scores: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Every prior's polygon (B, P, V, 2), star (B, P, 2 + N) and score (B, P), refined."""
        raise NotImplementedError


def projection(in_channels: int, channels: int) -> nn.Module:
    """Reduces a level to the few channels that are read at each point."""
    return nn.Sequential(
        nn.Conv2d(in_channels, channels, 3, padding=1, bias=False), nn.BatchNorm2d(channels)
    )


def jittered(stars: Tensor) -> Tensor:
    """Stars (n, 2 + N) that are a little off, as those of unseen images will be."""
    noise, radii = JITTER * torch.randn_like(stars[:, :3]), stars[:, 2:]
    centre = stars[:, :2] + noise[:, :2] * radii.mean(1, keepdim=True) / 2
    return torch.cat([centre, radii * noise[:, 2:].exp()], 1)


def chosen_priors(wanted: Tensor) -> tuple[Tensor, Tensor]:
    """The index among the B·P priors, and the image, of those in a mask (B, P), and of the first.

    With the first the list is never empty, which onnxruntime's convolutions would refuse.
    """
    flat = wanted.flatten()
    index = (flat | (torch.arange(flat.shape[0], device=flat.device) == 0)).nonzero()[:, 0]
    return index, torch.div(index, wanted.shape[1], rounding_mode='floor')


def with_rows(values: Tensor, index: Tensor, rows: Tensor) -> Tensor:
    """Every prior's `values` (B, P, ...), with `rows` in the place of those at `index`."""
    flat, rows = values.flatten(0, 1), rows.to(values.dtype)
    where = index.view(-1, *[1] * (rows.ndim - 1)).expand_as(rows)
    return flat.scatter(0, where, rows).view_as(values)


def _sample_by_index(maps: Tensor, points: Tensor, image: Tensor) -> Tensor:
    """`sample_features` without `grid_sample`, which has no deterministic gradient on CUDA."""
    _, channels, height, width = maps.shape
    cells = maps.permute(0, 2, 3, 1).reshape(-1, channels)
    x, y = (points[..., 0] - 0.5).clamp(0, width - 1), (points[..., 1] - 0.5).clamp(0, height - 1)

    def along_row(row: Tensor) -> Tensor:
        start = (image[:, None].long() * height + row.long()) * width
        left, right = (
            cells.index_select(0, (start + column.long()).flatten()).view(*x.shape, channels)
            for column in (x.floor(), x.ceil())
        )
        return left.lerp(right, x.frac()[..., None])

    return along_row(y.floor()).lerp(along_row(y.ceil()), y.frac()[..., None])


def sample_features(maps: Tensor, points: Tensor, image: Tensor) -> Tensor:
    """Bilinear samples (n, k, C) of maps (B, C, H, W), at points (n, k, 2) of images (n,).

    Points are in cells, and one outside its map takes the border's value. The maps are stacked into
    one tall map, so that one call serves images with different numbers of stars.
    """
    if maps.requires_grad and torch.are_deterministic_algorithms_enabled():
        return _sample_by_index(maps, points, image)
    batch, channels, height, width = maps.shape
    tall = maps.permute(0, 2, 3, 1).reshape(1, batch * height, width, channels).permute(0, 3, 1, 2)
    x = points[..., 0] / width
    y = (points[..., 1].clamp(0.5, height - 0.5) + image[:, None] * height) / (batch * height)
    grid = 2 * torch.stack([x, y], -1)[None] - 1
    samples = functional.grid_sample(tall, grid, padding_mode='border', align_corners=False)
    return samples[0].permute(1, 2, 0)


def ring_windows(x: Tensor, count: int, reach: int) -> Tensor:
    """Each run of `count` vertices of `x` (n, V, C) that are `reach` apart, side by side."""
    length = x.shape[1] - (count - 1) * reach
    return torch.cat([x.narrow(1, step * reach, length) for step in range(count)], 2)


def along_ring(layer: nn.Linear, x: Tensor, reach: int = 1) -> Tensor:
    """SiLU of `layer`, on as many vertices of `x` (n, V, C) as it takes, `reach` apart.

    As a convolution this joins nothing, and on a CPU it is faster than the matrix product.
    On a GPU, cuDNN would plan anew for each number of rings.
    """
    if x.is_cuda:
        return functional.silu(layer(ring_windows(x, layer.in_features // x.shape[2], reach)))
    kernel = layer.weight.view(layer.out_features, 1, -1, int(x.shape[2])).permute(0, 3, 1, 2)
    out = functional.conv2d(x[:, None].permute(0, 3, 1, 2), kernel, layer.bias, 1, 0, (1, reach))
    return functional.silu(out, inplace=True)[:, :, 0].transpose(1, 2)


def mix_along_ring(layers: nn.ModuleList, x: Tensor, reaches: Sequence[int]) -> Tensor:
    """Residual layers on `x` (n, V, C). Each sees a vertex and the two that are its reach away."""
    for layer, reach in zip(layers, reaches, strict=True):
        closed = torch.cat([x[:, -reach:], x, x[:, :reach]], 1)
        x = x + along_ring(cast(nn.Linear, layer), closed, reach)
    return x
