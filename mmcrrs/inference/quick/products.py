"""Linear layers and attention, each by this package's kernels or else by torch's libraries.

Shapes: n rows, C channels, H heads of D channels.
"""

import ctypes
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ...compat.openmp import team_call
from ...models.backbones.dinov2 import attend
from . import kernels
from .kernels import COLUMNS, rounded_up

ACTIVATIONS = dict(none=lambda x: x, gelu=functional.gelu, swish=functional.silu)


class Windows(NamedTuple):
    """Window i is the rows `starts[i] + offsets` of a matrix, side by side.

    Both are contiguous arrays of int64, in rising order.
    """

    starts: np.ndarray
    offsets: np.ndarray

    def of(self, x: Tensor) -> Tensor:
        """The windows (n, offsets·C) of `x`."""
        rows = torch.from_numpy(self.starts[:, None] + self.offsets)
        return x.index_select(0, rows.flatten()).view(len(rows), -1)


def has_kernels(dtype: torch.dtype = torch.float32) -> bool:
    """Whether `kernels` can compute in this type here."""
    return dtype == torch.float32 and kernels.SUITS_CPU and team_call() is not None


@cache
def _address(kind: np.dtype) -> ctypes.c_void_p:
    return ctypes.c_void_p(kernels.worker(kind).address)


def _run(kind: np.dtype, *fields: int) -> None:
    """On torch's own threads, as a second pool would compete with those."""
    job = np.array([0, threads := torch.get_num_threads(), *fields], np.int64)
    call: Any = team_call()
    call(_address(kind), ctypes.c_void_p(job.ctypes.data), threads, 0)


class Product:
    """A linear layer, and then one of `ACTIVATIONS`, on rows (n, C) or on windows of them."""

    def __init__(
        self, weight: Tensor, bias: Tensor | None, dtype: torch.dtype, after: str = 'none'
    ) -> None:
        self.dtype, self.after, self.is_own = dtype, after, has_kernels(dtype)
        self.columns, self.depth = weight.shape
        self.weight = weight.detach().to(dtype).contiguous()
        self.bias = self.weight.new_zeros(self.columns) if bias is None else bias.detach().to(dtype)
        if self.is_own:
            spare = -self.columns % COLUMNS
            padded = functional.pad(self.weight, (0, -self.depth % kernels.UNROLL, 0, spare))
            self.weight = padded.unflatten(0, (-1, COLUMNS)).transpose(1, 2).contiguous()
            self.bias = functional.pad(self.bias, (0, spare))

    def _by_kernel(self, x: Tensor, windows: Windows | None) -> Tensor:
        x, (count, channels) = x.float().contiguous(), x.shape
        starts, offsets = windows or (np.arange(count), np.zeros(1, np.int64))
        if not (rows := len(starts)):
            return torch.empty(0, self.columns)
        # The kernel reads by address, and checks nothing.
        first, last = (
            (0, 0) if windows is None else (starts[0] + offsets[0], starts[-1] + offsets[-1])
        )
        if first < 0 or last >= count or len(offsets) * channels != self.depth:
            raise ValueError(f'these {count} rows of {channels} do not fit a layer of {self.depth}')
        panels, depth, _ = self.weight.shape
        out = torch.empty(rounded_up(rows, kernels.ROWS), panels * COLUMNS)
        source = x.data_ptr(), channels, starts.ctypes.data, offsets.ctypes.data, len(offsets)
        addresses = self.weight.data_ptr(), self.bias.data_ptr(), out.data_ptr()
        after = kernels.ACTIVATIONS.index(self.after)
        _run(kernels.PRODUCT, *source, *addresses, rows, depth, panels * COLUMNS, after)
        return out[:rows, : self.columns]

    def __call__(self, x: Tensor, windows: Windows | None = None) -> Tensor:
        if self.is_own:
            return self._by_kernel(x, windows)
        x = (windows.of(x) if windows else x).to(self.dtype)
        if not torch.backends.mkldnn.is_available():
            return ACTIVATIONS[self.after](functional.linear(x, self.weight, self.bias))
        # torch's own call can take twice as long on AMD's CPUs. 'none' asks for the exact GELU.
        exact = 'none' if self.after == 'gelu' else ''
        return torch.ops.mkldnn._linear_pointwise(x, self.weight, self.bias, self.after, [], exact)


class Context:
    """One block's keys and values for all the tokens of a picture."""

    def __init__(self, tokens: int, heads: int, width: int, dtype: torch.dtype) -> None:
        self.tokens, self.is_own = tokens, has_kernels(dtype)
        if self.is_own:
            tokens, width = rounded_up(tokens, COLUMNS), rounded_up(width, COLUMNS)
            self.keys = torch.zeros(heads, tokens // COLUMNS, width, COLUMNS)
            self.values = torch.zeros(heads, width // COLUMNS, tokens, COLUMNS)
        else:
            self.keys, self.values = torch.zeros(2, 1, heads, tokens, width, dtype=dtype)

    def attend(self, inputs: Tensor, places: Tensor) -> Tensor:
        """Store some tokens' `inputs` (n, 3, H, D), and give what they draw from all (n, H·D)."""
        if not self.is_own:
            query, key, value = inputs.permute(1, 2, 0, 3).split(1)
            self.keys.index_copy_(2, places, key)
            self.values.index_copy_(2, places, value)
            return attend(query, self.keys, self.values)[0].flatten(1)
        rows, _, heads, width = inputs.shape
        kernels.remember()(*(own.numpy() for own in (inputs, places, self.keys, self.values)))
        out = torch.empty(rows, heads * width)
        addresses = self.keys.data_ptr(), self.values.data_ptr(), out.data_ptr()
        source = inputs.data_ptr(), inputs.stride(0)
        _run(kernels.ATTENTION, *source, *addresses, rows, heads, width, self.tokens)
        return out
