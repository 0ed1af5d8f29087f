"""Sending a batch from a loader's worker in one block of shared memory.

torch sends each tensor in a block of its own, which holds a file descriptor while the tensor lives.
A sample has several tensors, and with pinned memory a thread receives every waiting batch at once.
A batch of 40 would then pass the usual limit of 1,024 open files.
"""

import io
import pickle
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import get_worker_info

ALIGNMENT = 64
# A tensor of fewer bytes is copied out, or a label that a metric keeps would keep the whole block.
COPIED_BYTES = 2**16
# A tensor's first byte and its length in the block, its type, its shape and its strides.
Place = tuple[int, int, torch.dtype, tuple[int, ...], tuple[int, ...]]


def _view(block: Tensor, place: Place) -> Tensor:
    start, length, dtype, shape, strides = place
    return block[start : start + length].view(dtype).as_strided(shape, strides)


class _Packer(pickle.Pickler):
    """Pickles all but the tensors, and gives each of those a place."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.placed: list[tuple[Tensor, Place]] = []
        self.size = 0

    def persistent_id(self, item: Any) -> Place | None:
        if type(item) is not Tensor or item.layout != torch.strided:
            return None
        length = item.numel() * item.element_size()
        strides = torch.empty_like(item, device='meta').stride()
        place = self.size, length, item.dtype, tuple(item.shape), strides
        self.placed.append((item, place))
        self.size += length + -length % ALIGNMENT
        return place


class _Unpacker(pickle.Unpickler):
    block: Tensor

    def persistent_load(self, place: Place) -> Tensor:
        view = _view(self.block, place)
        return view.clone() if place[1] < COPIED_BYTES else view


def _unpack(rest: bytes, block: Tensor) -> Any:
    unpacker = _Unpacker(io.BytesIO(rest))
    unpacker.block = block
    return unpacker.load()


class _Parcel:
    """Turns back into its batch as it is unpickled."""

    def __init__(self, batch: Any) -> None:
        packer = _Packer(rest := io.BytesIO())
        packer.dump(batch)
        memory = torch.UntypedStorage._new_shared(max(1, packer.size))
        self.rest, self.block = rest.getvalue(), torch.empty(0, dtype=torch.uint8).set_(memory)
        for tensor, place in packer.placed:
            _view(self.block, place).copy_(tensor)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpack, (self.rest, self.block)


def collate_for_sending(collate: Callable[[Any], Any], samples: Any) -> Any:
    """`collate`'s batch, which in a worker is packed for the way to the main process."""
    batch = collate(samples)
    return _Parcel(batch) if get_worker_info() else batch
