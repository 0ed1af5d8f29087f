"""The SIoU paper's optimiser, which both simulations use."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

LEARNING_RATE = 0.1
DECAY_STEP = 80
ITERATIONS = 100


def descend(values: Tensor, loss: Callable[[Tensor], Tensor], iterations: int) -> Iterator[Tensor]:
    """The values at the start and after each step of Adam. A caller may change them in place.

    The losses are summed and Adam scales each number by itself, so cases do not affect one another
    and any division into chunks gives the same result.
    """
    values = values.clone().requires_grad_()
    optimiser = torch.optim.Adam([values], LEARNING_RATE)
    schedule = torch.optim.lr_scheduler.StepLR(optimiser, DECAY_STEP, gamma=0.1)
    yield values.detach()
    for _ in range(iterations):
        optimiser.zero_grad()
        loss(values).sum().backward()
        optimiser.step()
        schedule.step()
        yield values.detach()


def disc_points(count: int, radius: float, generator: torch.Generator) -> Tensor:
    """Points (count, 2) drawn uniformly from a disc about the origin."""
    area, turn = torch.rand(2, count, generator=generator)
    return torch.view_as_real(torch.polar(radius * area.sqrt(), 2 * torch.pi * turn))
