"""The overlap primitive in plain torch: the reference, and the path where no kernel runs.

A ring is a signed sum of the trapezoids under its edges, so an intersection is a sum over pairs of
edges. Edge i of A has height f_i(x) and direction s_i = ±1 along x; edge j of B has g_j and s_j:

    area(A ∩ B) = −½ Σ_i Σ_j s_i s_j ∫ |f_i(x) − g_j(x)| dx

Each integral is over the x that the two edges have in common. Concavity changes nothing. The result
is signed: reversing either ring negates it.

Shapes: P pairs; V and W vertices in a ring of `a` and of `b`.
"""

import math
from collections.abc import Callable, Iterator
from functools import wraps

import torch
from torch import Tensor

# A's edges are taken in at most this many groups. That divides the memory of the (P, V, W)
# intermediates, and unlike chunks of pairs it keeps the number of kernel launches fixed.
EDGE_GROUPS = 8
# Bounds the memory: one chunk holds at most this many pairs of edges.
MAX_EDGE_PAIRS = 1 << 27


def _in_chunks(sums: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Tensor]:
    """Turn a function of aligned rings into one of the pairs `a[ia]`, `b[ib]`."""

    @wraps(sums)
    def of_pairs(a: Tensor, b: Tensor, ia: Tensor, ib: Tensor) -> Tensor:
        size = max(1, MAX_EDGE_PAIRS // (a.shape[1] * b.shape[1]))
        chunks = zip(ia.split(size), ib.split(size), strict=True)
        return torch.cat([sums(a[own], b[other]) for own, other in chunks])

    return of_pairs


def _edge_groups(ring: Tensor) -> Iterator[tuple[Tensor, ...]]:
    """x0, y0, x1, y1 of groups of a ring's edges, each (P, group, 1)."""
    edges = torch.cat([ring, ring.roll(-1, 1)], -1)[:, :, None]
    for group in edges.split(math.ceil(ring.shape[1] / EDGE_GROUPS), 1):
        yield group.unbind(-1)


def _edges(ring: Tensor) -> tuple[Tensor, ...]:
    """x0, y0, x1, y1 of all of a ring's edges, each (P, 1, W)."""
    return torch.cat([ring, ring.roll(-1, 1)], -1)[:, None].unbind(-1)


def _ratio(top: Tensor, bottom: Tensor) -> Tensor:
    return top / bottom.masked_fill(bottom == 0, 1)


def _height(x: Tensor, x0: Tensor, y0: Tensor, x1: Tensor, y1: Tensor) -> Tensor:
    return y0 + _ratio(x - x0, x1 - x0).clamp(0, 1) * (y1 - y0)


def signed_area(rings: Tensor) -> Tensor:
    """The shoelace area of rings (..., V, 2): positive for a ring that is clockwise on screen."""
    x, y = (rings - rings[..., :1, :]).unbind(-1)
    return 0.5 * (x * y.roll(-1, -1) - y * x.roll(-1, -1)).sum(-1)


@_in_chunks
def shared_area(a: Tensor, b: Tensor) -> Tensor:
    """The signed area (P,) of each intersection."""
    a, b = a - a[:, :1], b - a[:, :1]
    other = bx0, _, bx1, _ = _edges(b)
    left, right = torch.minimum(bx0, bx1), torch.maximum(bx0, bx1)
    total = a.new_zeros(len(a))
    for edge in _edge_groups(a):
        x0, x1 = edge[0].clamp(left, right), edge[2].clamp(left, right)
        d0 = _height(x0, *edge) - _height(x0, *other)
        d1 = _height(x1, *edge) - _height(x1, *other)
        both = d0.abs() + d1.abs()
        # Twice the mean of |f − g|, which is less than `both` where the edges cross.
        gap = both + 2 * _ratio((d0 * d1).clamp(max=0), both)
        total += ((x1 - x0) * (bx1 - bx0).sign() * gap).sum((1, 2))
    return -0.25 * total


@_in_chunks
def edge_shares(a: Tensor, b: Tensor) -> Tensor:
    """(P, V, 2): how much of each edge of `a` runs through B, and that part's first moment.

    B's winding number along an edge tells where: it jumps wherever an edge of B crosses that
    edge's line. An edge on B's boundary counts half, so equal polygons have a zero IoU gradient.
    """
    bx0, by0, bx1, by1 = _edges(b)
    insides, moments = [], []
    for ax0, ay0, ax1, ay1 in _edge_groups(a):
        dx, dy = ax1 - ax0, ay1 - ay0
        x0, y0, x1, y1 = bx0 - ax0, by0 - ay0, bx1 - ax0, by1 - ay0
        s0, s1 = dx * y0 - dy * x0, dx * y1 - dy * x1
        jump = (s0.sign() - s1.sign()) / 2
        along = torch.lerp(dx * x0 + dy * y0, dx * x1 + dy * y1, _ratio(s0, s0 - s1).clamp(0, 1))
        t = _ratio(along, dx * dx + dy * dy).clamp(0, 1)
        insides.append((jump * (1 - t)).sum(2))
        moments.append((jump * (1 - t * t)).sum(2) / 2)
    return torch.stack([torch.cat(insides, 1), torch.cat(moments, 1)], -1)


def boundary_gradient(a: Tensor, shares: Tensor, grad_shared: Tensor, grad_own: Tensor) -> Tensor:
    """The gradient for `a`, given those of the signed intersection and of a's signed area.

    A vertical edge is absent from the sum above, so differentiating that sum would miss it. But
    moving a vertex sweeps area only along its two edges, in proportion to the nearness of the
    vertex, and only where they run through B, which their `edge_shares` say.
    """
    inside, moment = shares.unbind(-1)
    dx, dy = (a.roll(-1, 1) - a).unbind(-1)
    normal = torch.stack([dy, -dx], -1)
    shared, own = grad_shared[:, None], grad_own[:, None] / 2
    at_first = (shared * (inside - moment) + own)[..., None] * normal
    at_second = (shared * moment + own)[..., None] * normal
    return at_first + at_second.roll(1, 1)
