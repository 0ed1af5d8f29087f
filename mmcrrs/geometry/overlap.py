"""Exact, batched, differentiable overlap of polygons.

A polygon is a ring of vertices (V, 2) in either winding. It may be concave but must not cross
itself. Pad a ring by repeating its last vertex. `outlines_to_rings` gives rings for shapes with
holes or several parts.
"""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from . import overlap_cpu, overlap_torch
from .nms import ring_nms
from .overlap_choice import edge_sums
from .rings import boxes_meet


def _is_fused(tensor: Tensor) -> bool:
    return tensor.device.type == 'cpu'


def _arrays(*tensors: Tensor) -> list[Any]:
    return [tensor.detach().contiguous().numpy() for tensor in tensors]


def _gradient(a: Tensor, b: Tensor, ia: Tensor, ib: Tensor, shared: Tensor, own: Tensor) -> Tensor:
    if _is_fused(a):
        return torch.from_numpy(overlap_cpu.boundary_gradient(*_arrays(a, b, ia, ib, shared, own)))
    shares = edge_sums(a).edge_shares(a, b, ia, ib)
    parts = overlap_torch.boundary_gradient(a[ia], shares, shared, own)
    return torch.zeros_like(a).index_add_(0, ia, parts)


class _SignedAreas(torch.autograd.Function):
    """Signed areas (3, P) of `a[ia] ∩ b[ib]`, `a[ia]` and `b[ib]`."""

    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor, ia: Tensor, ib: Tensor) -> Tensor:
        ctx.save_for_backward(a, b, ia, ib)
        if _is_fused(a):
            return torch.from_numpy(overlap_cpu.signed_areas(*_arrays(a, b, ia, ib)))
        own = overlap_torch.signed_area(a)[ia], overlap_torch.signed_area(b)[ib]
        return torch.stack([edge_sums(a).shared_area(a, b, ia, ib), *own])

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        a, b, ia, ib = ctx.saved_tensors
        grad_a = _gradient(a, b, ia, ib, grad[0], grad[1]) if ctx.needs_input_grad[0] else None
        grad_b = _gradient(b, a, ib, ia, grad[0], grad[2]) if ctx.needs_input_grad[1] else None
        return grad_a, grad_b, None, None


def _working_dtype(a: Tensor, b: Tensor) -> torch.dtype:
    """At least float32: in float16 the area of a polygon of radius 150 already overflows."""
    return torch.promote_types(torch.promote_types(a.dtype, b.dtype), torch.float32)


def pair_areas(a: Tensor, b: Tensor, ia: Tensor, ib: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Areas (P,) of the intersection of `a[ia]` and `b[ib]`, and of each of the two."""
    dtype = _working_dtype(a, b)
    shared, own_a, own_b = _SignedAreas.apply(a.to(dtype), b.to(dtype), ia, ib)
    return shared * own_a.sign() * own_b.sign(), own_a.abs(), own_b.abs()


def pair_iou(a: Tensor, b: Tensor, ia: Tensor, ib: Tensor) -> Tensor:
    """IoU (P,) of `a[ia]` and `b[ib]`. Two empty polygons have an IoU of 0."""
    shared, area_a, area_b = pair_areas(a, b, ia, ib)
    union = area_a + area_b - shared
    iou = shared / union.masked_fill(union <= 0, 1)
    return iou.clamp(0, 1).to(_working_dtype(a, b))


@torch.no_grad()
def wanted_iou(a: Tensor, b: Tensor, ia: Tensor, ib: Tensor, wanted: Tensor) -> Tensor:
    """`pair_iou` where the mask `wanted` is set, and 0 elsewhere. A fused GPU does not wait."""
    if not _is_fused(a) and edge_sums(a) is not overlap_torch:
        return pair_iou(a, b, ia.masked_fill(~wanted, -1), ib)
    pairs = wanted.nonzero()[:, 0]
    iou = pair_iou(a, b, ia[pairs], ib[pairs])
    return iou.new_zeros(len(ia)).index_copy_(0, pairs, iou)


def polygon_boxes(polygons: Tensor) -> Tensor:
    """Bounding boxes (..., 4) of polygons (..., V, 2), as x1, y1, x2, y2."""
    x, y = polygons.unbind(-1)
    return torch.stack([x.amin(-1), y.amin(-1), x.amax(-1), y.amax(-1)], -1)


def box_to_polygon(boxes: Tensor) -> Tensor:
    """The corners (n, 4, 2) of boxes (n, 4)."""
    return boxes[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2)


def check_polygons(name: str, polygons: Tensor) -> None:
    """Refuse a tensor that is not (n, V, 2)."""
    if polygons.ndim != 3 or polygons.shape[1] < 3 or polygons.shape[2] != 2:
        raise ValueError(f'{name} must have shape (n, V, 2), V >= 3, got {tuple(polygons.shape)}')


def polygon_iou(a: Tensor, b: Tensor, aligned: bool = False) -> Tensor:
    """The exact IoU of polygons `a` (n, V, 2) and `b` (m, W, 2), with gradients for both.

    Returns:
        All pairs (n, m), or with `aligned` the pairs `a[i]`, `b[i]` (n,); in float32 or better.
    """
    check_polygons('a', a)
    check_polygons('b', b)
    a, b = a.to(_working_dtype(a, b)), b.to(_working_dtype(a, b))
    if aligned:
        if len(a) != len(b):
            raise ValueError(f'aligned needs as many polygons in a as in b, got {len(a)}, {len(b)}')
        index = torch.arange(len(a), device=a.device)
        return pair_iou(a, b, index, index)
    by_columns = polygon_boxes(b.detach()).T.contiguous().T  # So that the comparisons vectorise.
    ia, ib = boxes_meet(polygon_boxes(a.detach()), by_columns).nonzero().unbind(1)
    iou = pair_iou(a, b, ia, ib)
    return iou.new_zeros(len(a), len(b)).index_put((ia, ib), iou)


def polygon_nms(
    polygons: Tensor,
    scores: Tensor,
    labels: Tensor,
    iou_threshold: float,
    max_kept: int | None = None,
) -> Tensor:
    """Drop each polygon whose exact IoU with a better one of its class exceeds `iou_threshold`.

    Args:
        polygons: (n, V, 2).
        scores: (n,).
        labels: (n,). Pass equal labels to suppress across classes.
        iou_threshold: from 0 to 1.
        max_kept: stop once this many are kept.

    Returns:
        The kept indices by falling score. Ties keep their input order.
    """
    check_polygons('polygons', polygons)
    if not scores.shape == labels.shape == polygons.shape[:1]:
        raise ValueError(
            f'scores and labels must have shape ({len(polygons)},), '
            f'got {tuple(scores.shape)} and {tuple(labels.shape)}'
        )
    if not 0 <= iou_threshold <= 1:
        raise ValueError(f'iou_threshold must be from 0 to 1, got {iou_threshold}')
    polygons, scores = (t.to(_working_dtype(t, t)) for t in (polygons, scores))
    rings, order, groups = _arrays(polygons.cpu(), scores.cpu(), labels.cpu())
    kept = ring_nms(rings, order, groups, iou_threshold, max_kept)
    return torch.from_numpy(kept).to(polygons.device)
