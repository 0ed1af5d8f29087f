"""IoU losses between axis-aligned rectangles, each given as (cx, cy, w, h).

MMDetection's `EIoULoss` and `SIoULoss` compute something else: see docs/method.md.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from .base import EPS

# Four tensors that broadcast together: cx, cy, w, h.
Rects = Sequence[Tensor]


class _Overlap(NamedTuple):
    iou: Tensor
    union: Tensor
    dx: Tensor
    dy: Tensor
    hull_w: Tensor
    hull_h: Tensor

    @property
    def distance(self) -> Tensor:
        """The squared distance of the centres over the enclosing box's squared diagonal."""
        return (self.dx**2 + self.dy**2) / (self.hull_w**2 + self.hull_h**2)


def _shared_and_hull(offset: Tensor, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """The lengths of the intersection and of the hull of two intervals."""
    shared = torch.minimum((a + b) / 2 - offset.abs(), torch.minimum(a, b))
    return shared.clamp(min=0), (a + b - shared).clamp(min=EPS**0.5)


def _overlap(pred: Rects, target: Rects) -> _Overlap:
    dx, dy = pred[0] - target[0], pred[1] - target[1]
    shared_w, hull_w = _shared_and_hull(dx, pred[2], target[2])
    shared_h, hull_h = _shared_and_hull(dy, pred[3], target[3])
    shared = shared_w * shared_h
    union = (pred[2] * pred[3] + target[2] * target[3] - shared).clamp(min=EPS)
    return _Overlap(shared / union, union, dx, dy, hull_w, hull_h)


def iou_loss(pred: Rects, target: Rects) -> Tensor:
    """1 − IoU."""
    return 1 - _overlap(pred, target).iou


def giou_loss(pred: Rects, target: Rects) -> Tensor:
    """Generalised IoU: adds the empty share of the enclosing box."""
    o = _overlap(pred, target)
    return 2 - o.iou - o.union / (o.hull_w * o.hull_h)


def ciou_loss(pred: Rects, target: Rects) -> Tensor:
    """Complete IoU: adds centre distance and aspect ratio. As published, α has no gradient."""
    o = _overlap(pred, target)
    angles = [torch.atan2(rects[2], rects[3].clamp(min=EPS)) for rects in (pred, target)]
    v = (2 / math.pi * (angles[0] - angles[1])) ** 2
    alpha = (v / (1 - o.iou + v).clamp(min=EPS)).detach()
    return 1 - o.iou + o.distance + alpha * v


def eiou_loss(pred: Rects, target: Rects) -> Tensor:
    """Efficient IoU (CRRS Eq. 4 and 5): adds centre distance, width and height."""
    o = _overlap(pred, target)
    sides = ((pred[2] - target[2]) / o.hull_w) ** 2 + ((pred[3] - target[3]) / o.hull_h) ** 2
    return 1 - o.iou + o.distance + sides


def siou_loss(pred: Rects, target: Rects, theta: float = 4.0) -> Tensor:
    """SCYLLA-IoU: adds an angle-aware distance cost and a shape cost with exponent `theta`."""
    o = _overlap(pred, target)
    # Equal to the paper's 1 − 2 sin²(arcsin(x) − π/4), whose gradient is NaN on the y axis.
    angle = 2 * (o.dx * o.dy).abs() / (o.dx**2 + o.dy**2).clamp(min=EPS)
    cost = torch.zeros_like(o.iou)
    for offset, hull, a, b in (
        (o.dx, o.hull_w, pred[2], target[2]),
        (o.dy, o.hull_h, pred[3], target[3]),
    ):
        omega = (a - b).abs() / torch.maximum(a, b).clamp(min=EPS)
        cost = cost + 1 - torch.exp((angle - 2) * (offset / hull) ** 2)
        cost = cost + (1 - torch.exp(-omega)) ** theta
    return 1 - o.iou + cost / 2


BOX_LOSSES: dict[str, Callable[..., Tensor]] = {
    'iou': iou_loss,
    'giou': giou_loss,
    'ciou': ciou_loss,
    'eiou': eiou_loss,
    'siou': siou_loss,
}
