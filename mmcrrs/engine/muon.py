"""Muon (Jordan et al., 2024), which trains a small network in far fewer steps than AdamW.

torch has one from version 2.9 on, but it takes neither convolutions nor biases.
"""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from mmdet.registry import OPTIMIZERS
from torch import Tensor

# The authors' polynomial. Five rounds of it bring most singular values to between 0.7 and 1.2.
_POLYNOMIAL, _ROUNDS = (3.4445, -4.7750, 2.0315), 5
# A layer with fewer rows or columns than this reads pixels or gives predictions, and takes AdamW.
MIN_SIDE = 28
# The usual root mean square of AdamW's step. At this size both share a rate and a weight decay.
ADAM_RMS = 0.2


def orthogonalise(matrix: Tensor) -> Tensor:
    """The matrix with the same singular vectors, and singular values of about 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalise(matrix.T).T
    a, b, c = _POLYNOMIAL
    x = matrix / matrix.norm().clamp(min=1e-12)
    for _ in range(_ROUNDS):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


def _is_hidden_layer(weight: Tensor) -> bool:
    return weight.ndim > 1 and min(len(weight), weight[0].numel()) >= MIN_SIDE


@OPTIMIZERS.register_module(name='MuonAdamW')
class MuonAdamW(torch.optim.AdamW):
    """Steps each hidden layer along its orthogonalised momentum, and all else as AdamW does.

    Args:
        momentum: Nesterov's, for those layers.
        **kwargs: as for `AdamW`.
    """

    def __init__(self, params: Iterable[Any], momentum: float = 0.95, **kwargs: Any) -> None:
        super().__init__(params, **kwargs)
        self.momentum = momentum

    @torch.no_grad()
    def step(self, closure: Callable[[], float] | None = None) -> Any:
        if closure is not None:
            raise ValueError('MuonAdamW takes no closure')
        for group in self.param_groups:
            for weight in filter(_is_hidden_layer, group['params']):
                if weight.grad is None:
                    continue
                state = self.state[weight]
                if not state:
                    # AdamW's loading expects a `step` in every state.
                    state.update(step=torch.tensor(0.0), velocity=torch.zeros_like(weight))
                velocity = state['velocity'].lerp_(weight.grad, 1 - self.momentum)
                direction = orthogonalise(weight.grad.lerp(velocity, self.momentum).flatten(1))
                size = group['lr'] * ADAM_RMS * max(direction.shape) ** 0.5
                weight.mul_(1 - group['lr'] * group['weight_decay'])
                weight.sub_(direction.reshape(weight.shape), alpha=size)
                weight.grad = None  # So AdamW passes over it.
        return super().step()
