"""A second look at each star, through the features under its rays."""

from collections.abc import Sequence

import torch
from mmdet.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional

from ...errors import require_count
from ...geometry import polygon_iou, star_to_polygon
from ...geometry.stars import device_directions
from ...selection import MAX_CANDIDATES, TEST_CFG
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

# Where each ray is sampled, as multiples of its length. Saved weights depend on these.
STOPS = (0.6, 0.8, 1.0, 1.2, 1.45)
# A correction fades in over this much score. With a sharp cut, rounding would decide a near-tie,
# and the batch size or the runtime could change a polygon.
FADE = 0.005


@MODELS.register_module()
class RayRefiner(Refiner):
    """Corrects each radius from the finest feature map around its tip, and from its neighbours.

    Args:
        in_channels: of that map. The head gives this and `stride`.
        stride: that map's.
        channels: how many features are read at each point.
        hidden: the width of the layers that each ray goes through.
        passes: how many times a star is corrected, each time from its new tips.
        top_k: at test time, refine only this many priors of an image, by score. An object has up
            to ten good priors. By default all that pass the default `score_thr` are refined.
        loss_weight: of 1 − IoU after each pass.
    """

    def __init__(
        self,
        in_channels: int,
        stride: int,
        channels: int = 16,
        hidden: int = 48,
        passes: int = 2,
        top_k: int | None = None,
        loss_weight: float = 15.0,
    ) -> None:
        super().__init__()
        require_count('passes', passes, most=MAX_PASSES)
        if top_k is not None:
            require_count('top_k', top_k, most=MAX_CANDIDATES)
        self.stride, self.passes, self.top_k, self.loss_weight = stride, passes, top_k, loss_weight
        self.project = projection(in_channels, channels)
        self.embed = nn.Linear(channels * (len(STOPS) + 1) + 4, hidden)
        self.mix = nn.ModuleList(nn.Linear(3 * hidden, hidden) for _ in range(2))
        self.correct = nn.Linear(hidden, 1)
        # Untrained, it changes nothing, so a warm start keeps its polygons.
        nn.init.zeros_(self.correct.weight)
        nn.init.zeros_(self.correct.bias)
        self.stops: Tensor
        self.register_buffer('stops', torch.tensor(STOPS), persistent=False)

    def _pass(self, maps: Tensor, stars: Tensor, image: Tensor) -> Tensor:
        """Stars (n, 2 + N) with each radius scaled, by a factor of at most e."""
        centre, radii, rays = stars[:, None, :2], stars[:, 2:, None], int(stars.shape[1]) - 2
        directions = device_directions(rays, stars.dtype, stars.device)
        along = ((radii * self.stops)[..., None] * directions[:, None]).flatten(1, 2)
        samples = self.sample(maps, torch.cat([centre, centre + along], 1) / self.stride, image)
        log_radii = radii.log()
        size = log_radii.mean(1, keepdim=True)
        inputs = [
            samples[:, 1:].reshape(stars.shape[0], rays, len(STOPS) * maps.shape[1]),
            samples[:, :1].expand(-1, rays, -1),
            directions.expand(stars.shape[0], -1, -1),
            log_radii - size,
            (size - 3).expand(-1, rays, -1),  # About zero for a radius of 20 px.
        ]
        x = mix_along_ring(self.mix, along_ring(self.embed, torch.cat(inputs, 2)), (1, 2))
        return torch.cat([stars[:, :2], (radii * self.correct(x).tanh().exp())[..., 0]], 1)

    def terms(
        self, maps: Sequence[Tensor], found: Predictions, targets: Targets, positives: Assignment
    ) -> dict[str, Tensor]:
        projected, terms = self.project(maps[0].float()), []
        stars = jittered(found.stars.flatten(0, 1)[positives.prior])
        image, truth = targets.image[positives.target], targets.rings()[positives.target]
        for _ in range(self.passes):
            stars = self._pass(projected, stars.detach(), image)
            terms.append((1 - polygon_iou(star_to_polygon(stars), truth, aligned=True)).sum())
        return {'refined': self.loss_weight * torch.stack(terms)}

    def _shares(self, scores: Tensor) -> Tensor:
        """How much of its correction each prior gets, from 0 to 1, by its score (B, P)."""
        if self.top_k is None:
            # Priors grow in number as the score falls, so a long fade would cost time.
            return ((scores - TEST_CFG['score_thr']) / (FADE / 5) + 1).clamp(0, 1)
        count = self.top_k + 1  # Padded, since a small image has fewer priors than that.
        cut = functional.pad(scores, (0, count)).topk(count, 1).values[:, -1:]
        return ((scores - cut) / FADE).clamp(0, 1)

    def forward(
        self, maps: Sequence[Tensor], stars: Tensor, scores: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        shares = self._shares(scores)
        index, image = chosen_priors(shares > 0)
        chosen = refined = stars.flatten(0, 1)[index]
        with torch.autocast(stars.device.type, enabled=False):
            projected = self.project(maps[0].float())
            for _ in range(self.passes):
                refined = self._pass(projected, refined, image)
        stars = with_rows(stars, index, chosen + shares.flatten()[index, None] * (refined - chosen))
        return star_to_polygon(stars), stars, scores
