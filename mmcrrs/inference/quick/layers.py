"""Layers that take the place of the neck's, the head's and the refiner's."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from . import kernels
from .products import ACTIVATIONS, Product, Windows


class DirectConv(nn.Module):
    """A convolution, and perhaps SiLU, as one call to oneDNN. It also takes a `KeptMap`.

    Its weights are not packed beforehand: the best layout depends on the input's size.
    """

    def __init__(self, conv: Any, silu: bool, dtype: torch.dtype) -> None:
        super().__init__()
        self.geometry = conv.padding, conv.stride, conv.dilation, conv.groups
        self.dtype, self.after = dtype, 'swish' if silu else 'none'
        self.weight = conv.weight.detach().to(dtype, memory_format=torch.channels_last)
        self.bias = None if conv.bias is None else conv.bias.detach().to(dtype)

    @cached_property
    def on_windows(self) -> Product:
        """The same layer for a list of windows (n, rows·columns·C)."""
        weight = self.weight.permute(0, 2, 3, 1).flatten(1)
        return Product(weight, self.bias, self.dtype, self.after)

    def forward(self, x: Any) -> Any:
        if not isinstance(x, Tensor):
            return x.convolved(self)
        x = x.to(self.dtype, memory_format=torch.channels_last)
        if torch.backends.mkldnn.is_available():
            return torch.ops.mkldnn._convolution_pointwise(
                x, self.weight, self.bias, *self.geometry, self.after, [], ''
            )
        padding, stride, *rest = self.geometry
        x = functional.conv2d(x, self.weight, self.bias, stride, padding, *rest)
        return ACTIVATIONS[self.after](x)


class RingLayer(nn.Module):
    """All that `along_ring` does with a linear layer, as one product."""

    def __init__(self, linear: Any) -> None:
        super().__init__()
        self.in_features = linear.in_features
        self.product = Product(linear.weight, linear.bias, torch.float32, 'swish')

    def forward(self, x: Tensor, reach: int) -> Tensor:
        rings, vertices, channels = x.shape
        offsets = reach * np.arange(self.in_features // channels)
        starts = np.arange(rings * vertices).reshape(rings, -1)[:, : vertices - offsets[-1]]
        out = self.product(x.flatten(0, 1), Windows(starts.ravel(), offsets))
        return out.view(*starts.shape, -1)


def sample_features(maps: Tensor, points: Tensor, image: Tensor) -> Tensor:
    """The refiners' function of this name. `grid_sample` reads one channel at a time."""
    cells = maps.permute(0, 2, 3, 1)
    cells = cells if cells.stride(3) == 1 else cells.contiguous()
    out = torch.empty(*points.shape[:2], cells.shape[3])
    arrays = cells, points.contiguous(), image.contiguous(), out
    kernels.sample()(*(own.detach().numpy() for own in arrays))
    return out
