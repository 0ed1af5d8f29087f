"""A second look at each star, through the features under its rays.

A prior predicts a whole star from one cell, which for a large object is far from most of its edge.

Shapes: B images, P priors, n stars, N rays, C channels.
"""

from collections.abc import Iterable
from typing import cast

import torch
from mmdet.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional

from ..errors import require_count
from ..geometry import polygon_iou, star_to_polygon
from ..geometry.stars import device_directions
from .postprocess import MAX_CANDIDATES, TEST_CFG

# Where each ray is sampled, as multiples of its length. Saved weights depend on these.
STOPS = (0.6, 0.8, 1.0, 1.2, 1.45)
# In training, stars are first moved and resized at random, by about this share of their size.
JITTER = 0.1
# A correction fades in over this much score. With a sharp cut, rounding would decide a near-tie,
# and the batch size or the runtime could change a polygon.
FADE = 0.005
MAX_PASSES = 4


def _sample_by_index(maps: Tensor, points: Tensor, image: Tensor) -> Tensor:
    """`sample_features` without `grid_sample`, which has no deterministic gradient on CUDA."""
    _, channels, height, width = maps.shape
    cells = maps.permute(0, 2, 3, 1).reshape(-1, channels)
    x, y = (points[..., 0] - 0.5).clamp(0, width - 1), (points[..., 1] - 0.5).clamp(0, height - 1)

    def along_row(row: Tensor) -> Tensor:
        start = (image[:, None].long() * height + row.long()) * width
        left, right = (
            cells.index_select(0, (start + column.long()).flatten()).view(*x.shape, channels)
            for column in (x.floor(), x.ceil())
        )
        return left.lerp(right, x.frac()[..., None])

    return along_row(y.floor()).lerp(along_row(y.ceil()), y.frac()[..., None])


def sample_features(maps: Tensor, points: Tensor, image: Tensor) -> Tensor:
    """Bilinear samples (n, k, C) of maps (B, C, H, W), at points (n, k, 2) of images (n,).

    Points are in cells, and one outside its map takes the border's value. The maps are stacked into
    one tall map, so that one call serves images with different numbers of stars.
    """
    if maps.requires_grad and torch.are_deterministic_algorithms_enabled():
        return _sample_by_index(maps, points, image)
    batch, channels, height, width = maps.shape
    tall = maps.permute(0, 2, 3, 1).reshape(1, batch * height, width, channels).permute(0, 3, 1, 2)
    x = points[..., 0] / width
    y = (points[..., 1].clamp(0.5, height - 0.5) + image[:, None] * height) / (batch * height)
    grid = 2 * torch.stack([x, y], -1)[None] - 1
    samples = functional.grid_sample(tall, grid, padding_mode='border', align_corners=False)
    return samples[0].permute(1, 2, 0)


def _along_rays(layer: nn.Linear, x: Tensor, reach: int = 1) -> Tensor:
    """SiLU of `layer`, on as many rays of `x` (n, rays, C) as it takes, each `reach` from the last.

    As a convolution this joins nothing, and on a CPU it is faster than the matrix product.
    """
    kernel = layer.weight.view(layer.out_features, 1, -1, int(x.shape[2])).permute(0, 3, 1, 2)
    out = functional.conv2d(x[:, None].permute(0, 3, 1, 2), kernel, layer.bias, 1, 0, (1, reach))
    return functional.silu(out, inplace=True)[:, :, 0].transpose(1, 2)


@MODELS.register_module()
class RayRefiner(nn.Module):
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
        self.project = nn.Sequential(
            nn.Conv2d(in_channels, channels, 3, padding=1, bias=False), nn.BatchNorm2d(channels)
        )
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
        samples = sample_features(maps, torch.cat([centre, centre + along], 1) / self.stride, image)
        log_radii = radii.log()
        size = log_radii.mean(1, keepdim=True)
        inputs = [
            samples[:, 1:].reshape(stars.shape[0], rays, len(STOPS) * maps.shape[1]),
            samples[:, :1].expand(-1, rays, -1),
            directions.expand(stars.shape[0], -1, -1),
            log_radii - size,
            (size - 3).expand(-1, rays, -1),  # About zero for a radius of 20 px.
        ]
        x = _along_rays(self.embed, torch.cat(inputs, 2))
        for reach, layer in enumerate(cast(Iterable[nn.Linear], self.mix), 1):
            x = x + _along_rays(layer, torch.cat([x[:, -reach:], x, x[:, :reach]], 1), reach)
        return torch.cat([stars[:, :2], (radii * self.correct(x).tanh().exp())[..., 0]], 1)

    def terms(self, features: Tensor, stars: Tensor, image: Tensor, truth: Tensor) -> Tensor:
        """Each pass's loss (passes,), summed over stars (n, 2 + N) with true rings (n, V, 2)."""
        maps, terms = self.project(features.float()), []
        noise, radii = JITTER * torch.randn_like(stars[:, :3]), stars[:, 2:]
        centre = stars[:, :2] + noise[:, :2] * radii.mean(1, keepdim=True) / 2
        stars = torch.cat([centre, radii * noise[:, 2:].exp()], 1)
        for _ in range(self.passes):
            stars = self._pass(maps, stars.detach(), image)
            terms.append((1 - polygon_iou(star_to_polygon(stars), truth, aligned=True)).sum())
        return self.loss_weight * torch.stack(terms)

    def _shares(self, scores: Tensor) -> Tensor:
        """How much of its correction each prior gets, from 0 to 1, by its score (B, P)."""
        if self.top_k is None:
            # Priors grow in number as the score falls, so a long fade would cost time.
            return ((scores - TEST_CFG['score_thr']) / (FADE / 5) + 1).clamp(0, 1)
        count = self.top_k + 1  # Padded, since a small image has fewer priors than that.
        cut = functional.pad(scores, (0, count)).topk(count, 1).values[:, -1:]
        return ((scores - cut) / FADE).clamp(0, 1)

    def forward(self, features: Tensor, stars: Tensor, scores: Tensor) -> Tensor:
        """Every prior's star (B, P, 2 + N), with those of the better `scores` (B, P) refined."""
        shares, flat = self._shares(scores).flatten(), stars.flatten(0, 1)
        position = torch.arange(shares.shape[0], device=stars.device)
        # Always the first too: onnxruntime's convolutions refuse an empty batch.
        index = ((shares > 0) | (position == 0)).nonzero()[:, 0]
        image = torch.div(index, stars.shape[1], rounding_mode='floor')
        chosen = refined = flat[index]
        with torch.autocast(stars.device.type, enabled=False):
            maps = self.project(features.float())
            for _ in range(self.passes):
                refined = self._pass(maps, refined, image)
        blended = chosen + shares[index, None] * (refined - chosen)
        return flat.scatter(0, index[:, None].expand_as(blended), blended).view_as(stars)
