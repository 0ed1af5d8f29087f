"""SimOTA on exact polygon IoU.

Shapes: B images, P priors, G objects in the whole batch, K candidate priors for each object.
"""

import math
from typing import NamedTuple

import torch
from mmdet.registry import TASK_UTILS
from torch import Tensor
from torch.nn.functional import logsigmoid

from ..errors import require_positive
from ..geometry.overlap import polygon_boxes, wanted_iou
from ..geometry.overlap_torch import signed_area
from ..geometry.stars import star_to_polygon
from .targets import Level, Predictions, Targets

# Puts a candidate outside its object's box behind all those inside, whatever their other costs.
OUTSIDE_COST = 1e4
EPS = 1e-7
# Keeps a bound on an IoU above it in spite of rounding.
ROUNDING = 1.001


class Assignment(NamedTuple):
    """The positives: each one's index among the B·P priors, its object, and their IoU."""

    prior: Tensor
    target: Tensor
    iou: Tensor


def _class_cost(cls_logits: Tensor, obj_logits: Tensor, labels: Tensor) -> Tensor:
    """Cross-entropy (G, K) of √(class x objectness) against the label, from the logits."""
    log_yes = (logsigmoid(cls_logits) + logsigmoid(obj_logits)[..., None]) / 2
    log_no = torch.log(-torch.expm1(log_yes.clamp(max=-EPS)))
    own = labels[:, None, None].expand(-1, cls_logits.shape[1], 1)
    return (log_no.gather(2, own) - log_yes.gather(2, own))[..., 0] - log_no.sum(2)


def _bounds_pay(polygons: Tensor) -> bool:
    """The CPU's kernel measures an IoU in less time than torch takes to bound it."""
    return polygons.device.type != 'cpu'


def _iou_bounds(polygons: Tensor, rings: Tensor) -> Tensor:
    """The most IoU (G, K) that polygons (G, K, N, 2) can have with rings (G, V, 2)."""
    own, true = polygon_boxes(polygons), polygon_boxes(rings)[:, None]
    sides = torch.minimum(own[..., 2:], true[..., 2:]) - torch.maximum(own[..., :2], true[..., :2])
    area, true_area = signed_area(polygons).abs(), signed_area(rings).abs()[:, None]
    shared = sides.clamp(min=0).prod(2).minimum(area).minimum(true_area)
    return ROUNDING * shared / (area + true_area - shared).clamp(min=EPS)


def _cheapest_claims(prior: Tensor, cost: Tensor, num_priors: int) -> Tensor:
    """Indices of the finite costs that are the lowest for their prior; the first wins a tie."""
    lowest = cost.new_full((num_priors,), math.inf).scatter_reduce_(0, prior, cost, 'amin')
    claim = torch.arange(len(cost), device=cost.device)
    bid = claim.masked_fill((cost > lowest[prior]) | cost.isinf(), len(cost))
    first = bid.new_full((num_priors,), len(cost)).scatter_reduce_(0, prior, bid, 'amin')
    return (first[prior] == claim).nonzero()[:, 0]


@TASK_UTILS.register_module()
class PolygonSimOTAAssigner:
    """Gives each object its k cheapest priors, where k is the sum of its best IoUs.

    Only the priors near an object's centroid are scored, for the whole batch at once, so time and
    memory grow with the objects and not with objects x priors. A prior in an ignore region is no
    candidate, except that every object keeps the one that its centroid falls in.

    Args:
        center_radius: candidates lie within this many strides of the centroid, in x and in y.
        candidate_topk: how many IoUs are summed for k, and so the most positives for one object.
        iou_weight: the weight of −log IoU in the cost.
        cls_weight: the weight of the class cost.
    """

    def __init__(
        self,
        center_radius: float = 2.5,
        candidate_topk: int = 10,
        iou_weight: float = 3.0,
        cls_weight: float = 1.0,
    ) -> None:
        require_positive('center_radius', center_radius)
        require_positive('candidate_topk', candidate_topk)
        self.center_radius, self.candidate_topk = center_radius, candidate_topk
        self.iou_weight, self.cls_weight = iou_weight, cls_weight

    def _window(self, targets: Targets, level: Level) -> list[Tensor]:
        """For one level, each (G, side²): the cell, and if it is usable, in the box, central."""
        side = math.ceil(2 * self.center_radius)
        steps = torch.arange(side, device=targets.stars.device)
        axes = []
        for axis, size in enumerate((level.width, level.height)):
            centre = (targets.stars[:, axis, None] / level.stride).clamp(0, size - 1e-3)
            cell = (centre + 0.5 - side / 2).floor() + steps
            near = (cell + 0.5 - centre).abs() <= self.center_radius
            middle = (cell + 0.5) * level.stride
            low, high = targets.boxes[:, axis, None], targets.boxes[:, axis + 2, None]
            usable, in_box = near & (cell >= 0) & (cell < size), (middle > low) & (middle < high)
            axes.append((cell.clamp(0, size - 1).long(), usable, in_box, cell == centre.floor()))
        (x, *x_masks), (y, *y_masks) = axes
        masks = [row[:, :, None] & col[:, None] for row, col in zip(y_masks, x_masks, strict=True)]
        return [grid.flatten(1) for grid in (y[:, :, None] * level.width + x[:, None], *masks)]

    def _candidates(self, targets: Targets, levels: list[Level]) -> tuple[Tensor, Tensor, Tensor]:
        """(G, K) each: the index among the B·P priors; is it usable; is it in the object's box."""
        start = targets.image[:, None] * targets.ignored.shape[1]
        windows: list[tuple[Tensor, Tensor, Tensor]] = []
        for level in levels:
            cell, usable, in_box, own = self._window(targets, level)
            usable = usable & ~targets.ignored.flatten()[start + cell]
            windows.append((start + cell, usable if windows else usable | own, in_box))
            start = start + level.height * level.width
        prior, usable, in_box = (torch.cat(column, 1) for column in zip(*windows, strict=True))
        return prior, usable, in_box

    def _costs(self, iou: Tensor, other_costs: Tensor) -> Tensor:
        return other_costs - self.iou_weight * torch.log(iou + EPS)

    def overlaps(self, polygons: Tensor, rings: Tensor, other_costs: Tensor) -> Tensor:
        """The IoU (G, K) of each candidate that may be among its object's best or cheapest, or 0.

        Those with the best bounds are measured first, and rule out most of the others.
        """
        most, usable = min(self.candidate_topk, polygons.shape[1]), other_costs.isfinite()
        pair = torch.arange(usable.numel(), device=usable.device)
        pairs = polygons.flatten(0, 1), rings, pair, pair // usable.shape[1]
        if not _bounds_pay(polygons):
            return wanted_iou(*pairs, usable.flatten()).view_as(usable)
        bound = _iou_bounds(polygons, rings) * usable
        usable = usable & (bound > 0)

        def contenders(iou: Tensor) -> Tensor:
            best = iou.topk(most, 1).values[:, -1:]
            cheapest = self._costs(iou, other_costs).topk(most, 1, largest=False).values[:, -1:]
            return usable & ((bound >= best) | (self._costs(bound, other_costs) <= cheapest))

        first = contenders(bound)
        iou = wanted_iou(*pairs, first.flatten()).view_as(bound)
        return iou + wanted_iou(*pairs, (contenders(iou) & ~first).flatten()).view_as(bound)

    @torch.no_grad()
    def assign(self, predictions: Predictions, targets: Targets) -> Assignment:
        """Match a whole batch. With fused kernels it waits for a GPU only to count positives."""
        prior, usable, in_box = self._candidates(targets, predictions.levels)
        owner = torch.arange(len(prior), device=prior.device)[:, None].expand_as(prior)
        stars, cls_logits, obj_logits = (
            tensor.flatten(0, 1).index_select(0, prior.flatten()) for tensor in predictions[:3]
        )
        cls_logits = cls_logits.view(*prior.shape, cls_logits.shape[1])
        other_costs = (
            self.cls_weight * _class_cost(cls_logits, obj_logits.view_as(prior), targets.labels)
            + OUTSIDE_COST * ~in_box
        ).masked_fill(~usable, math.inf)
        polygons = star_to_polygon(stars.view(*prior.shape, stars.shape[1]))
        iou = self.overlaps(polygons, targets.rings(), other_costs)
        cost = self._costs(iou, other_costs)

        most = min(self.candidate_topk, prior.shape[1])
        wanted = iou.topk(most, 1).values.sum(1, keepdim=True).floor().clamp(min=1)
        cost, chosen = cost.topk(most, 1, largest=False)
        cost = cost.masked_fill(torch.arange(most, device=cost.device) >= wanted, math.inf)
        prior, owner, iou = (tensor.gather(1, chosen).flatten() for tensor in (prior, owner, iou))
        won = _cheapest_claims(prior, cost.flatten(), targets.ignored.numel())
        return Assignment(prior[won], owner[won], iou[won])
