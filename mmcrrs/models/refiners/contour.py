"""Free vertices that move onto the object's edge, and a score that says how well they did."""

from collections.abc import Sequence

import torch
from mmdet.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional

from ...errors import InputError, require_count
from ...geometry import star_to_polygon
from ...geometry.contours import contour_iou, resample, tangents
from ...geometry.overlap import boxes_meet, pair_iou, polygon_boxes
from ..assigner import Assignment
from ..targets import Predictions, Targets
from .base import (
    MAX_PASSES,
    Refiner,
    along_ring,
    chosen_priors,
    jittered,
    mix_along_ring,
    projection,
    with_rows,
)

# Saved weights depend on these four. Lengths are in mean radii, of at least `MIN_RADIUS` pixels.
STOPS = (-0.5, -0.25, -0.1, 0.0, 0.1, 0.27, 0.55)  # Where features are read, along each normal.
STEP = (0.5, 0.2)  # The longest move in a pass, along the normal and along the ring.
REACHES = (1, 2, 4)
MIN_RADIUS = 6.0
# A prior's score fades to 0 as it falls from the second to the first share of its best neighbour's.
# A sharp cut would let rounding decide a near-tie.
PEAK_SHARES = (0.7, 0.8)
# Priors under this score are dropped, so that none is given out unrefined.
MIN_SCORE = 0.005
# In training, this many of each image's best peaks are refined beside the positives.
RIVALS = 6
# A candidate with less IoU than this belongs to no object, and learns only its low quality.
MIN_MATCH = 0.3


def _peak_weights(scores: Tensor, maps: Sequence[Tensor]) -> Tensor:
    """1 for the scores (B, P) that are about the best of their 3x3 cells, fading to 0."""
    best, start = [], 0
    for level in maps:
        height, width = level.shape[2:]
        grid = scores[:, start : start + height * width].reshape(-1, 1, height, width)
        best.append(functional.max_pool2d(grid, 3, 1, 1).flatten(1))
        start = start + height * width
    low, high = PEAK_SHARES
    share = scores / torch.cat(best, 1).clamp(min=MIN_SCORE)
    return ((share - low) / (high - low)).clamp(0, 1) * (scores / MIN_SCORE - 1).clamp(0, 1)


@MODELS.register_module()
class ContourRefiner(Refiner):
    """Turns a star into a ring of evenly spaced vertices, and moves each freely, several times.

    It also predicts the ring's IoU with its object. The score is that times the root of the head's.
    Only the priors that stand out from their neighbours are refined; the others get a score of 0.

    Args:
        in_channels: of the finest level. The head gives this and `stride`.
        stride: that level's.
        fine_channels: if not 0, the neck's last map has this many at half that stride, and is read
            in the place of that level.
        vertices: of each polygon.
        hidden: the width of the layers that each vertex goes through.
        passes: how many times the vertices move.
        loss_weight: of 1 − IoU, shared among the passes.
        quality_weight: of the cross-entropy of the predicted IoU.
    """

    def __init__(
        self,
        in_channels: int,
        stride: int,
        fine_channels: int = 0,
        vertices: int = 48,
        hidden: int = 64,
        passes: int = 3,
        loss_weight: float = 30.0,
        quality_weight: float = 3.0,
    ) -> None:
        super().__init__()
        require_count('passes', passes, most=MAX_PASSES)
        require_count('vertices', vertices, 16, 256)
        self.stride, self.vertices, self.passes = stride, vertices, passes
        self.loss_weight, self.quality_weight = loss_weight, quality_weight
        channels = fine_channels or 24
        self.project = None if fine_channels else projection(in_channels, channels)
        self.embed = nn.Linear(channels * len(STOPS) + 7, hidden)
        self.identify = nn.Linear(in_channels, hidden)
        self.share = nn.Linear(2 * hidden, hidden)
        self.mix = nn.ModuleList(nn.Linear(3 * hidden, hidden) for _ in REACHES)
        self.move = nn.Linear(hidden, 2)
        self.judge = nn.Sequential(nn.Linear(2 * hidden, hidden), nn.SiLU(), nn.Linear(hidden, 1))
        # Untrained, it moves nothing, so a warm start keeps its polygons.
        nn.init.zeros_(self.move.weight)
        nn.init.zeros_(self.move.bias)
        self.stops: Tensor
        self.step: Tensor
        self.register_buffer('stops', torch.tensor(STOPS), persistent=False)
        self.register_buffer('step', torch.tensor(STEP), persistent=False)

    def _edge_map(self, maps: Sequence[Tensor]) -> tuple[Tensor, float]:
        """The map that is read around each vertex, and its stride."""
        if self.project is not None:
            return self.project(maps[0].float()), self.stride
        if not torch.jit.is_tracing() and maps[-1].shape[2] != 2 * maps[0].shape[2]:
            raise InputError("the refiner's fine_channels need a neck that has fine_channels too")
        return maps[-1].float(), self.stride / 2

    def refine(
        self, maps: Sequence[Tensor], stars: Tensor, image: Tensor
    ) -> tuple[list[Tensor], Tensor]:
        """The rings (n, V, 2) after each pass, and the logit (n,) of the last ones' IoU."""
        edges, stride = self._edge_map(maps)
        centre = stars[:, None, :2]
        own = self.identify(self.sample(maps[0].float(), centre / self.stride, image))
        rings, history = star_to_polygon(stars), []
        for number in range(self.passes):
            rings = resample(rings.detach(), self.vertices)
            spread = (rings - rings.mean(1, keepdim=True)).square().sum(2, keepdim=True).sqrt()
            radius = spread.mean(1, keepdim=True).clamp(min=MIN_RADIUS)
            tangent = tangents(rings)
            normal = torch.stack([tangent[..., 1], -tangent[..., 0]], 2)
            points = rings[:, :, None] + (radius * normal)[:, :, None] * self.stops[:, None]
            samples = self.sample(edges, points.flatten(1, 2) / stride, image)
            bend = (rings.roll(1, 1) + rings.roll(-1, 1) - 2 * rings) * normal * 8 / radius
            inputs = [
                samples.reshape(-1, self.vertices, self.embed.in_features - 7),
                normal,
                (rings - centre) / radius,
                bend.sum(2, keepdim=True),
                (radius.log() - 3).expand(-1, self.vertices, -1),  # About zero for 20 px.
                torch.full_like(spread, number / 2),
            ]
            x = along_ring(self.embed, torch.cat(inputs, 2)) + own
            x = mix_along_ring(self.mix[:1], x, REACHES[:1])
            x = x + self.share(torch.cat([x.mean(1), x.amax(1)], 1))[:, None]
            x = mix_along_ring(self.mix[1:], x, REACHES[1:])
            move = self.move(x).tanh() * self.step * radius
            rings = rings + move[..., :1] * normal + move[..., 1:] * tangent
            history.append(rings)
        return history, self.judge(torch.cat([x.mean(1), x.amax(1)], 1))[:, 0]

    @torch.no_grad()
    def _rivals(
        self, maps: Sequence[Tensor], found: Predictions, targets: Targets
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The best peaks of each image, right or wrong: their prior, object, and IoU with it."""
        logits, labels = found.cls_logits.max(2)
        scores = logits.sigmoid() * found.obj_logits.sigmoid()
        peaks = scores * _peak_weights(scores, maps[: len(found.levels)]) * ~targets.ignored
        best = peaks.topk(min(RIVALS, peaks.shape[1]), 1)
        image, rank = (best.values > 0).nonzero().unbind(1)
        prior = image * peaks.shape[1] + best.indices[image, rank]
        rings = star_to_polygon(found.stars.flatten(0, 1)[prior])
        near = (image[:, None] == targets.image) & (labels.flatten()[prior, None] == targets.labels)
        rows, columns = (near & boxes_meet(polygon_boxes(rings), targets.boxes)).nonzero().unbind(1)
        overlaps = rings.new_zeros(len(prior), len(targets.image) + 1)  # There may be no object.
        overlaps[rows, columns] = pair_iou(rings, targets.rings(), rows, columns)
        iou, target = overlaps.max(1)
        return prior, target, iou

    def terms(
        self, maps: Sequence[Tensor], found: Predictions, targets: Targets, positives: Assignment
    ) -> dict[str, Tensor]:
        # Trained on positives alone, the quality would be high for whatever it is shown.
        prior, target, overlap = self._rivals(maps, found, targets)
        stars = found.stars.flatten(0, 1)
        stars = torch.cat([jittered(stars[positives.prior]), stars[prior]])
        image = torch.cat([positives.prior, prior]) // found.stars.shape[1]
        overlap = torch.cat([torch.ones_like(positives.iou), overlap])
        history, quality = self.refine(maps, stars, image)
        touches = overlap > 0
        truth = targets.rings()[torch.cat([positives.target, target])[touches]]
        ious = torch.stack([contour_iou(rings[touches], truth) for rings in history])
        misses = ((1 - ious) * (overlap[touches] >= MIN_MATCH)).sum(1)
        reached = torch.zeros_like(quality).masked_scatter(touches, ious[-1].detach())
        doubt = functional.binary_cross_entropy_with_logits(quality, reached, reduction='sum')
        return {
            'refined': self.loss_weight / self.passes * misses,
            'quality': self.quality_weight * doubt[None],
        }

    def peak_scores(self, maps: Sequence[Tensor], scores: Tensor) -> Tensor:
        """The scores (B, P) before the predicted IoU. Only priors above 0 are worth refining."""
        return scores.sqrt() * _peak_weights(scores, maps[:-1] if self.project is None else maps)

    def forward(
        self, maps: Sequence[Tensor], stars: Tensor, scores: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        scores = self.peak_scores(maps, scores)
        index, image = chosen_priors(scores > 0)
        with torch.autocast(stars.device.type, enabled=False):
            history, quality = self.refine(maps, stars.flatten(0, 1)[index], image)
        polygons = stars[:, :, None, :2].expand(-1, -1, self.vertices, -1)
        rescored = scores.flatten()[index] * quality.sigmoid()
        return with_rows(polygons, index, history[-1]), stars, with_rows(scores, index, rescored)
