"""Feature maps that are computed only where they have changed.

A `KeptMap` goes through the neck's and the head's own `forward`, in the place of a tensor. Each
convolution keeps its output, and redoes the cells whose windows hold a change.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import cv2
import numpy as np
import torch
from mmcv.cnn import ConvModule
from torch import Tensor, nn
from torch.nn import functional

from ...models.backbones import PatchNeck
from ...models.head import MultiPointYOLOXHead
from ..quick.layers import DirectConv

# For each size of window, how far down and to the right its cells are from its middle.
_WINDOWS = {size: np.indices((size, size)).reshape(2, -1) - size // 2 for size in (1, 3)}
# Gives the channels (..., C) at some rows and columns (...). One step outside a map they are zero.
Reader = Callable[[np.ndarray, np.ndarray], Tensor]


class Change:
    """The cells of a map that may differ from the last frame's, as a mask (rows, columns).

    Many layers share one, so it keeps what they work out from it.
    """

    def __init__(self, mask: np.ndarray) -> None:
        self.mask = mask
        self._grown: dict[int, Change] = {}

    @cached_property
    def cells(self) -> tuple[np.ndarray, np.ndarray]:
        """Their rows and columns."""
        return np.divmod(np.flatnonzero(self.mask), self.mask.shape[1])

    @cached_property
    def places(self) -> Tensor:
        """Where they are in a map that has a border, counted row by row."""
        y, x = self.cells
        return torch.from_numpy((y + 1) * (self.mask.shape[1] + 2) + x + 1)

    def grown(self, stride: int) -> 'Change':
        """What they change in the output of a 3x3 layer."""
        if stride not in self._grown:
            mask = cv2.dilate(self.mask.view(np.uint8), np.ones((3, 3), np.uint8))
            self._grown[stride] = Change(mask[::stride, ::stride] > 0)
        return self._grown[stride]


class KeptMap:
    """One picture's map.

    Attributes:
        outputs: each convolution's. It lasts from frame to frame.
        source: the values (rows, columns, C), or else a `Reader` of other maps. Values need a
            border of zeros around them to go through a 3x3 layer.
    """

    def __init__(self, change: Change, outputs: dict[DirectConv, Tensor], source: Any) -> None:
        self.change, self.outputs, self.source = change, outputs, source

    @property
    def _border(self) -> int:
        return (self.source.shape[0] - len(self.change.mask)) // 2

    @property
    def tensor(self) -> Tensor:
        """A map that has values, as (1, C, rows, columns)."""
        inside = slice(self._border, -self._border or None)
        return self.source[inside, inside].permute(2, 0, 1)[None]

    def _places(self, y: np.ndarray, x: np.ndarray) -> np.ndarray:
        """Where these cells are among the values, counted row by row."""
        row = self.source.shape[1]
        return y * row + x + self._border * (row + 1)

    def read(self, y: np.ndarray, x: np.ndarray) -> Tensor:
        """The channels (..., C) at some rows and columns (...)."""
        if callable(self.source):
            return self.source(y, x)
        places = torch.from_numpy(self._places(y, x).ravel())
        return self.source.flatten(0, 1).index_select(0, places).view(*y.shape, -1)

    def convolved(self, conv: DirectConv) -> 'KeptMap':
        """What a 1x1 or 3x3 convolution gives. It computes every cell only the first time."""
        (channels, _, size, _), stride = conv.weight.shape, conv.geometry[1][0]
        change = self.change if size == 1 else self.change.grown(stride)
        if conv not in self.outputs:
            change = Change(np.ones_like(change.mask))
            self.outputs[conv] = torch.zeros(*np.add(change.mask.shape, 2), channels)
        y, x = (stride * own for own in change.cells)
        down, right = _WINDOWS[size]
        new = conv.on_windows(self.read(y[:, None] + down, x[:, None] + right).flatten(1))
        self.outputs[conv].flatten(0, 1).index_copy_(0, change.places, new)
        return KeptMap(change, self.outputs, self.outputs[conv])

    def _made(self, changed: np.ndarray, read: Reader) -> 'KeptMap':
        return KeptMap(Change(changed), self.outputs, read)

    def _doubled(self, scale_factor: float, mode: str, **_: object) -> 'KeptMap':
        assert (scale_factor, mode) == (2, 'nearest')
        changed = self.change.mask.repeat(2, 0).repeat(2, 1)
        return self._made(changed, lambda y, x: self.read(y >> 1, x >> 1))

    def _shuffled(self, factor: int) -> 'KeptMap':
        doubled = self._doubled(factor, 'nearest')

        def read(y: np.ndarray, x: np.ndarray) -> Tensor:
            quarters = doubled.read(y, x).view(*y.shape, -1, 4)
            which = torch.from_numpy(2 * (y & 1) + (x & 1))[..., None, None]
            return quarters.gather(-1, which.expand(*quarters.shape[:-1], 1))[..., 0]

        return self._made(doubled.change.mask, read)

    @staticmethod
    def _joined(parts: Sequence['KeptMap'], axis: int) -> 'KeptMap':
        assert axis == 1
        changed = np.any([part.change.mask for part in parts], 0)
        return parts[0]._made(changed, lambda *at: torch.cat([p.read(*at) for p in parts], -1))

    def __add__(self, other: 'KeptMap') -> 'KeptMap':
        changed = self.change.mask | other.change.mask
        return self._made(changed, lambda *at: self.read(*at) + other.read(*at))

    def contiguous(self, *_: object, **__: object) -> 'KeptMap':
        return self

    @classmethod
    def __torch_function__(cls, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        """All else that `PatchNeck` does to a map."""
        rules: dict[Any, Any] = {
            functional.dropout2d: cls.contiguous,
            functional.interpolate: cls._doubled,
            functional.pixel_shuffle: cls._shuffled,
            torch.cat: cls._joined,
        }
        return rules[function](*args, **(kwargs or {}))


def takes_kept_maps(detector: Any) -> bool:
    """Whether a detector's neck and head do nothing but what a `KeptMap` can."""

    def is_plain(layer: nn.Module) -> bool:
        if isinstance(layer, ConvModule):
            fused = isinstance(layer.conv, DirectConv) and layer.conv.geometry[3] == 1
            return fused and not layer.with_norm and not layer.with_activation
        return isinstance(layer, nn.Sequential) and all(map(is_plain, layer))

    head = detector.bbox_head
    if type(getattr(detector, 'neck', None)) is not PatchNeck:
        return False
    return type(head) is MultiPointYOLOXHead and all(
        map(is_plain, [*head.multi_level_cls_convs, *head.multi_level_reg_convs])
    )
