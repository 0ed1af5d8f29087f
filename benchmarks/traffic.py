"""What polygon IoU would cost a GPU in a training step, counted on the meta device.

A step runs on the CPU first, to learn the shapes and how many candidates are ruled out. Each
operator counts as one launch that reads its inputs and writes its outputs once. These are counts,
and no measurement of a GPU.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten

from mmcrrs.geometry import overlap, overlap_torch
from mmcrrs.models import assigner

from .models import loss_step


class Tally(TorchDispatchMode):
    """Counts launches and bytes. `found` answers each `nonzero`, which has no values to go by."""

    def __init__(self, found: list[int]) -> None:
        super().__init__()
        self.launches, self.bytes, self.found = 0, 0, list(found)

    def add(self, size: int) -> None:
        self.launches, self.bytes = self.launches + 1, self.bytes + size

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.ops.aten.nonzero.default:
            out = args[0].new_empty((self.found.pop(0), 1), dtype=torch.long)
        else:
            out = func(*args, **(kwargs or {}))
        if not func.is_view and 'empty' not in func.__name__:
            tensors = [t for t in tree_flatten((args, kwargs, out))[0] if isinstance(t, Tensor)]
            self.add(sum(min(t.nbytes, t.untyped_storage().nbytes()) for t in tensors))
        return out


@contextmanager
def _calls(owner: Any, name: str) -> Iterator[list[Any]]:
    """The positional arguments of each call to a function meanwhile."""
    calls, function = [], getattr(owner, name)

    def noted(*args: Any) -> Any:
        calls.append(args)
        return function(*args)

    with mock.patch.object(owner, name, noted):
        yield calls


def _on_meta(tensors: Any) -> list[Tensor]:
    return [t.detach().to('meta').requires_grad_(t.requires_grad) for t in tensors]


def _count(work: Callable[[], object], found: list[int], fused: bool) -> Tally:
    tally = Tally(found)

    def launch(_: Any, a: Tensor, b: Tensor, ia: Tensor, ib: Tensor, out: Tensor) -> Tensor:
        """Every pair reads both its rings, even one that is ruled out."""
        rings = len(ia) * (a.shape[1] + b.shape[1]) * 2 * a.element_size()
        tally.add(rings + ia.nbytes + ib.nbytes + out.nbytes)
        return out

    with ExitStack() as stack:
        if fused:
            from mmcrrs.geometry import overlap_triton

            stack.enter_context(mock.patch.object(overlap_triton, 'launch', launch))
        sums = overlap_triton if fused else overlap_torch
        with mock.patch.object(overlap, 'edge_sums', lambda _: sums), tally:
            work()
    return tally


def count_traffic(images: int = 16, objects: int = 60) -> list[list[str]]:
    """For the plus config, with the fused kernels and without: each part's bytes and launches."""
    step = loss_step('plus', 'cpu', objects, images)
    with (
        mock.patch.object(assigner, '_bounds_pay', lambda _: True),
        _calls(assigner.PolygonSimOTAAssigner, 'overlaps') as assignments,
        _calls(assigner, 'wanted_iou') as rounds,
        _calls(overlap, 'pair_iou') as ious,
    ):
        step()
    found = [int(wanted.sum()) for *_, wanted in rounds]
    own, *inputs = assignments[0]

    def losses() -> None:
        for arguments in ious[len(rounds) :]:
            overlap.pair_iou(*_on_meta(arguments)).sum().backward()

    rows = []
    for name, fused in (('Triton', True), ('Plain torch', False)):
        parts = (
            _count(lambda: own.overlaps(*_on_meta(inputs)), found, fused),
            _count(losses, [], fused),
        )
        cells = [f'{part.bytes / 1e9:.2f} GB, {part.launches:,} launches' for part in parts]
        rows.append([name, f'{sum(found):,} of {inputs[2].numel():,}', *cells])
    return rows
