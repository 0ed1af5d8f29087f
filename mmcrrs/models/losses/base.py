"""The base class of every regression loss."""

import torch
from mmdet.models.losses.utils import weight_reduce_loss
from torch import Tensor, nn

from ...errors import InputError, require_choice

# The least that a denominator may be, in px or px². Clamping, unlike adding, keeps a perfect
# prediction at a loss of exactly 0.
EPS = 1e-9


class StarLoss(nn.Module):
    """A loss between stars (n, 2 + N) that is made of one or more terms.

    A subclass implements `terms`. The head averages each term over the positives and sums the
    terms, and DWA weights each one by itself.

    Args:
        loss_weight: multiplies every term.
        reduction: 'none', 'mean' or 'sum', for direct calls. The head does not use it.

    Attributes:
        name: the loss appears in the log as `loss_<name>`. The default is the class's name.
    """

    name = ''

    def __init__(self, loss_weight: float = 1.0, reduction: str = 'mean') -> None:
        super().__init__()
        if not loss_weight >= 0:
            raise InputError(f'loss_weight must be 0 or more, got {loss_weight!r}')
        self.loss_weight = loss_weight
        self.reduction = require_choice('reduction', reduction, ('none', 'mean', 'sum'))
        self.name = self.name or type(self).__name__.lower().removesuffix('loss')

    def terms(self, pred: Tensor, target: Tensor) -> Tensor:
        """The unweighted terms (n, terms). The inputs are float32 or better, and n may be 0."""
        raise NotImplementedError(f'{type(self).__name__} must implement terms(pred, target)')

    def outline_terms(self, pred: Tensor, target: Tensor, outlines: Tensor) -> Tensor:
        """`terms` for a head with `truth='outline'`, which also gives the true rings (n, V, 2)."""
        return self.terms(pred, target)

    def forward(
        self,
        pred: Tensor,
        target: Tensor,
        weight: Tensor | None = None,
        avg_factor: float | None = None,
        reduction_override: str | None = None,
        outlines: Tensor | None = None,
    ) -> Tensor:
        """The loss, with MMDetection's usual arguments. `weight` is (n,) or (n, terms)."""
        if pred.ndim != 2 or pred.shape != target.shape or pred.shape[1] < 5:
            raise InputError(
                f'pred and target must both have shape (n, 2 + N), N >= 3, '
                f'got {tuple(pred.shape)} and {tuple(target.shape)}'
            )
        dtype = torch.promote_types(torch.promote_types(pred.dtype, target.dtype), torch.float32)
        with torch.autocast(pred.device.type, enabled=False):
            pair = pred.to(dtype), target.to(dtype)
            terms = (
                self.terms(*pair)
                if outlines is None
                else self.outline_terms(*pair, outlines.to(dtype))
            )
        if terms.ndim != 2 or len(terms) != len(pred):
            raise InputError(
                f'{type(self).__name__}.terms must have shape (n, terms), got {tuple(terms.shape)}'
            )
        reduction = reduction_override or self.reduction
        if reduction == 'mean' and not len(pred):
            return terms.sum()  # Zero and still on the graph, where a mean would be NaN.
        if weight is not None and weight.ndim == 1:
            weight = weight[:, None]
        return self.loss_weight * weight_reduce_loss(terms, weight, reduction, avg_factor)
