"""The list of regression losses in a head's config, built and checked."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from mmdet.registry import MODELS
from torch import Tensor, nn

from ...errors import InputError
from .base import StarLoss


class RegressionLosses(nn.Module):
    """Every configured loss, tried once on a made-up star so that a bad mix fails when built.

    Attributes:
        names: one for each loss, unique.
    """

    def __init__(
        self, configs: Sequence[Mapping[str, Any]] | Mapping[str, Any], num_rays: int
    ) -> None:
        super().__init__()
        configs = [configs] if isinstance(configs, Mapping) else configs
        self.losses = nn.ModuleList(MODELS.build(dict(config)) for config in configs)
        self.names: list[str] = []
        for loss in self.losses:
            if not isinstance(loss, StarLoss):
                raise InputError(
                    f'loss_reg takes subclasses of StarLoss, got {type(loss).__name__}'
                )
            taken = loss.name in (*self.names, 'obj', 'cls', 'l1', 'refined')
            self.names.append(f'{loss.name}{len(self.names)}' if taken else loss.name)
        self._check_supervision(num_rays)

    @torch.inference_mode(False)
    @torch.enable_grad()
    def _check_supervision(self, num_rays: int) -> None:
        target = torch.full((1, 2 + num_rays), 10.0)
        pred = (target + torch.linspace(-4, 3, 2 + num_rays)).requires_grad_()
        total = sum((terms.sum() for terms in self(pred, target).values()), 0 * pred.sum())
        (grad,) = torch.autograd.grad(total, pred)
        for part, values, remedy in (
            ('centre', grad[0, :2], 'CenterDistanceLoss'),
            ('radii', grad[0, 2:], 'ConcentricRectLoss'),
        ):
            if not values.any():
                raise InputError(
                    f"no loss in loss_reg trains the {part}: add one, such as dict(type='{remedy}')"
                )

    def forward(
        self, pred: Tensor, target: Tensor, outlines: Tensor | None = None
    ) -> dict[str, Tensor]:
        """Each loss's terms (terms,), summed over the stars."""
        return {
            name: loss(pred, target, reduction_override='none', outlines=outlines).sum(0)
            for name, loss in zip(self.names, self.losses, strict=True)
        }
