"""Layers that take the place of the neck's and the head's."""

from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from .products import ACTIVATIONS, Product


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
