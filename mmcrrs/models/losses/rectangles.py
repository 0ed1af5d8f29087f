"""The CRRS paper's loss: a box loss on N − 2 rectangles built from a star's rays."""

from typing import Any

import torch
from mmdet.registry import MODELS
from torch import Tensor

from ...errors import InputError, require_choice
from ...geometry.stars import device_directions
from .base import StarLoss
from .box_losses import BOX_LOSSES, Rects


def rectangle_corners(radii: Tensor) -> tuple[Tensor, Tensor]:
    """x and y (n, N − 2), from the centre, of the corner that defines each rectangle.

    A ray along an axis would give a rectangle without area, so those four make two: rays 0 and
    N/4, and rays N/2 and 3N/4. The other rays follow in order, each with its own tip.
    """
    count, num_rays = radii.shape
    if num_rays % 4:
        raise InputError(
            'ConcentricRectLoss needs a multiple of 4 rays (4, 8, 12, ...), '
            f'got num_rays={num_rays}'
        )
    directions = device_directions(num_rays, radii.dtype, radii.device)
    x, y = ((radii * along).view(count, 4, num_rays // 4) for along in directions.unbind(1))
    return (
        torch.cat([x[:, 0::2, 0], x[:, :, 1:].flatten(1)], 1),
        torch.cat([y[:, 1::2, 0], y[:, :, 1:].flatten(1)], 1),
    )


def star_rectangles(stars: Tensor, anchor: str = 'center') -> Rects:
    """cx, cy, w, h of the rectangles, which share the star's centre as their centre or a vertex."""
    cx, cy, (x, y) = stars[:, :1], stars[:, 1:2], rectangle_corners(stars[:, 2:])
    if anchor == 'center':
        return cx, cy, 2 * x.abs(), 2 * y.abs()
    return cx + x / 2, cy + y / 2, x.abs(), y.abs()


@MODELS.register_module()
class ConcentricRectLoss(StarLoss):
    """N − 2 terms, one for each pair of a predicted and a target rectangle.

    Args:
        mode: the box loss: 'eiou' (the paper's), 'siou', 'ciou', 'giou' or 'iou'.
        anchor: 'center' for concentric rectangles, 'vertex' for the vertex-shared ones of Table I.
        theta: the exponent of SIoU's shape cost. Its paper searches from 2 to 6.
        **kwargs: as for `StarLoss`.
    """

    name = 'rect'

    def __init__(
        self, mode: str = 'eiou', anchor: str = 'center', theta: float = 4.0, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.mode = require_choice('mode', mode, tuple(BOX_LOSSES))
        self.anchor = require_choice('anchor', anchor, ('center', 'vertex'))
        if not theta >= 1:  # Below 1, the gradient is infinite wherever two sides are equal.
            raise InputError(f'theta must be at least 1, got {theta!r}')
        self.theta = theta

    def terms(self, pred: Tensor, target: Tensor) -> Tensor:
        options = {'theta': self.theta} if self.mode == 'siou' else {}
        rectangles = star_rectangles(pred, self.anchor), star_rectangles(target, self.anchor)
        return BOX_LOSSES[self.mode](*rectangles, **options)
