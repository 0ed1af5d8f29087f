"""Losses with one term for the whole star."""

import torch
from mmdet.registry import MODELS
from torch import Tensor

from ...geometry import polygon_iou, star_to_polygon
from .base import EPS, StarLoss


def _polygons_from(origin: Tensor, stars: Tensor) -> Tensor:
    """Far from the origin, float32 would round away the shape of a small polygon."""
    return star_to_polygon(torch.cat([stars[:, :2] - origin, stars[:, 2:]], 1))


@MODELS.register_module()
class PolyIoULoss(StarLoss):
    """1 − the exact IoU of the two polygons. Disjoint polygons get no gradient from it."""

    name = 'poly_iou'

    def terms(self, pred: Tensor, target: Tensor) -> Tensor:
        origin = target[:, :2].detach()
        a, b = _polygons_from(origin, pred), _polygons_from(origin, target)
        return 1 - polygon_iou(a, b, aligned=True)[:, None]

    def outline_terms(self, pred: Tensor, target: Tensor, outlines: Tensor) -> Tensor:
        origin = target[:, :2].detach()
        a, b = _polygons_from(origin, pred), outlines - origin[:, None]
        return 1 - polygon_iou(a, b, aligned=True)[:, None]


@MODELS.register_module()
class PolarIoULoss(StarLoss):
    """PolarMask's log(Σ max(p, g) / Σ min(p, g)) over the radii.

    It does not see the centre, so list `CenterDistanceLoss` or another loss beside it.
    """

    name = 'polar_iou'

    def terms(self, pred: Tensor, target: Tensor) -> Tensor:
        p, g = pred[:, 2:], target[:, 2:]
        outer, inner = torch.maximum(p, g).sum(1), torch.minimum(p, g).sum(1)
        return torch.log(outer.clamp(min=EPS) / inner.clamp(min=EPS))[:, None]


@MODELS.register_module()
class CenterDistanceLoss(StarLoss):
    """log(1 + d / r), for centres d apart and a target of mean radius r.

    Like an IoU it ignores scale, and the logarithm keeps a tiny object from dominating a batch.
    """

    name = 'center'

    def terms(self, pred: Tensor, target: Tensor) -> Tensor:
        distance = torch.linalg.vector_norm(pred[:, :2] - target[:, :2], dim=1, keepdim=True)
        return torch.log1p(distance / target[:, 2:].mean(1, keepdim=True).clamp(min=EPS))
