"""The sums over pairs of edges as fused GPU kernels. `overlap_torch` is the reference.

A program takes one pair of rings, and no table of its edge pairs is ever written to memory.
Triton needs a C compiler and is not on every platform, so only `overlap_choice` imports this, late.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

# A fused multiply-add would round two equal products apart, and so part coinciding edges.
OPTIONS = dict(num_warps=2, enable_fp_fusion=False)
# A program takes this many edges of each ring at a time.
TILE = dict(rows=8, columns=32)


# Triton reads annotations too, and on Python 3.10 it refuses those from `typing`.
@triton.jit
def _edges(ring: tl.tensor, count: tl.tensor, edge: tl.tensor, origin: tl.tensor) -> tuple:
    """x0, y0, x1, y1 from an origin. An edge past the last has no length, and adds nothing."""
    start = tl.where(edge < count, edge, 0)
    end = tl.where(edge + 1 < count, edge + 1, 0)
    x, y = tl.load(origin), tl.load(origin + 1)
    x0, y0 = tl.load(ring + 2 * start) - x, tl.load(ring + 2 * start + 1) - y
    return x0, y0, tl.load(ring + 2 * end) - x, tl.load(ring + 2 * end + 1) - y


@triton.jit
def _ratio(top: tl.tensor, bottom: tl.tensor) -> tl.tensor:
    return top / tl.where(bottom == 0, 1.0, bottom)


@triton.jit
def _share(top: tl.tensor, bottom: tl.tensor) -> tl.tensor:
    return tl.minimum(tl.maximum(_ratio(top, bottom), 0.0), 1.0)


@triton.jit
def _sign(value: tl.tensor) -> tl.tensor:
    return (value > 0).to(value.dtype) - (value < 0).to(value.dtype)


@triton.jit
def _height(x: tl.tensor, x0: tl.tensor, y0: tl.tensor, x1: tl.tensor, y1: tl.tensor) -> tl.tensor:
    return y0 + _share(x - x0, x1 - x0) * (y1 - y0)


@triton.jit(do_not_specialize=['count_a', 'count_b'])
def shared_area_kernel(
    a: tl.tensor,
    b: tl.tensor,
    ia: tl.tensor,
    ib: tl.tensor,
    out: tl.tensor,
    count_a: tl.tensor,
    count_b: tl.tensor,
    rows: tl.constexpr,
    columns: tl.constexpr,
) -> None:
    """Writes `out` (P,), but for the pairs whose `ia` is negative."""
    pair = tl.program_id(0)
    own = tl.load(ia + pair)
    if own >= 0:
        ring_a, ring_b = a + own * count_a * 2, b + tl.load(ib + pair) * count_b * 2
        total = tl.zeros((rows, columns), out.dtype.element_ty)
        for j in range(0, count_b, columns):
            bx0, by0, bx1, by1 = _edges(ring_b, count_b, j + tl.arange(0, columns)[None, :], ring_a)
            left, right = tl.minimum(bx0, bx1), tl.maximum(bx0, bx1)
            for i in range(0, count_a, rows):
                ax0, ay0, ax1, ay1 = _edges(
                    ring_a, count_a, i + tl.arange(0, rows)[:, None], ring_a
                )
                x0 = tl.minimum(tl.maximum(ax0, left), right)
                x1 = tl.minimum(tl.maximum(ax1, left), right)
                d0 = _height(x0, ax0, ay0, ax1, ay1) - _height(x0, bx0, by0, bx1, by1)
                d1 = _height(x1, ax0, ay0, ax1, ay1) - _height(x1, bx0, by0, bx1, by1)
                both = tl.abs(d0) + tl.abs(d1)
                gap = both + 2 * _ratio(tl.minimum(d0 * d1, 0.0), both)
                total += (x1 - x0) * _sign(bx1 - bx0) * gap
        tl.store(out + pair, -0.25 * tl.sum(tl.sum(total, 1), 0))


@triton.jit(do_not_specialize=['count_a', 'count_b'])
def edge_shares_kernel(
    a: tl.tensor,
    b: tl.tensor,
    ia: tl.tensor,
    ib: tl.tensor,
    out: tl.tensor,
    count_a: tl.tensor,
    count_b: tl.tensor,
    rows: tl.constexpr,
    columns: tl.constexpr,
) -> None:
    """Writes `out` (P, V, 2)."""
    pair = tl.program_id(0).to(tl.int64)
    ring_a, ring_b = a + tl.load(ia + pair) * count_a * 2, b + tl.load(ib + pair) * count_b * 2
    for i in range(0, count_a, rows):
        edge = i + tl.arange(0, rows)
        ax0, ay0, ax1, ay1 = _edges(ring_a, count_a, edge[:, None], ring_a)
        dx, dy = ax1 - ax0, ay1 - ay0
        inside = tl.zeros((rows, columns), out.dtype.element_ty)
        moment = tl.zeros((rows, columns), out.dtype.element_ty)
        for j in range(0, count_b, columns):
            bx0, by0, bx1, by1 = _edges(ring_b, count_b, j + tl.arange(0, columns)[None, :], ring_a)
            x0, y0, x1, y1 = bx0 - ax0, by0 - ay0, bx1 - ax0, by1 - ay0
            s0, s1 = dx * y0 - dy * x0, dx * y1 - dy * x1
            jump = (_sign(s0) - _sign(s1)) / 2
            first, last = dx * x0 + dy * y0, dx * x1 + dy * y1
            crossing = _share(s0, s0 - s1)
            t = _share((1 - crossing) * first + crossing * last, dx * dx + dy * dy)
            inside += jump * (1 - t)
            moment += jump * (1 - t * t)
        place = out + 2 * (pair * count_a + edge)
        tl.store(place, tl.sum(inside, 1), edge < count_a)
        tl.store(place + 1, tl.sum(moment, 1) / 2, edge < count_a)


def launch(kernel: Any, a: Tensor, b: Tensor, ia: Tensor, ib: Tensor, out: Tensor) -> Tensor:
    """Run either kernel, and return `out`."""
    if len(ia):
        inputs = [tensor.detach().contiguous() for tensor in (a, b, ia, ib)]
        with torch.cuda.device_of(a):
            kernel[len(ia),](*inputs, out, a.shape[1], b.shape[1], **TILE, **OPTIONS)
    return out


def shared_area(a: Tensor, b: Tensor, ia: Tensor, ib: Tensor) -> Tensor:
    """As `overlap_torch`'s, and 0 at no cost where `ia` is negative."""
    return launch(shared_area_kernel, a, b, ia, ib, a.new_zeros(len(ia)))


def edge_shares(a: Tensor, b: Tensor, ia: Tensor, ib: Tensor) -> Tensor:
    """As `overlap_torch`'s."""
    return launch(edge_shares_kernel, a, b, ia, ib, a.new_empty(len(ia), a.shape[1], 2))
