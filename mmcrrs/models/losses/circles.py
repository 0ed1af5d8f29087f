"""Concentric circles with GIoU: the baseline in the CRRS paper's Table II."""

import math

import torch
from mmdet.registry import MODELS
from torch import Tensor

from .base import EPS, StarLoss


def circle_intersection(p: Tensor, g: Tensor, d: Tensor) -> Tensor:
    """The area shared by circles of radii `p` and `g` whose centres are `d` apart.

    Through `acos` the gradient is NaN at d = 0 and at tangency. The true one is simple: each
    radius adds its arc that lies inside the other circle, and d takes away the common chord. So
    the angles and the chord are constants here, in an expression with that value and gradient.
    """
    with torch.no_grad():
        gap, total = p - g, p + g
        kite = ((total - d) * (total + d) * (d + gap) * (d - gap)).clamp(min=0).sqrt() / 2
        equal = (kite == 0) & (gap == 0) & (d < p)
        angle_p = torch.atan2(2 * kite, d * d + gap * total).masked_fill(equal, math.pi / 2)
        angle_g = torch.atan2(2 * kite, d * d - gap * total).masked_fill(equal, math.pi / 2)
        chord = 2 * kite / d.masked_fill(d == 0, 1)
    return p * p * angle_p + g * g * angle_g - chord * d + kite


@MODELS.register_module()
class ConcentricCircleLoss(StarLoss):
    """N terms: the GIoU loss of the two circles that each ray gives."""

    name = 'circle'

    def terms(self, pred: Tensor, target: Tensor) -> Tensor:
        p, g = pred[:, 2:], target[:, 2:]
        d = torch.linalg.vector_norm(pred[:, :2] - target[:, :2], dim=1, keepdim=True)
        shared = circle_intersection(p, g, d)
        union = (math.pi * (p * p + g * g) - shared).clamp(min=EPS)
        hull = math.pi * torch.maximum(torch.maximum(p, g), (p + g + d) / 2) ** 2
        return 2 - shared / union - union / hull.clamp(min=EPS)
