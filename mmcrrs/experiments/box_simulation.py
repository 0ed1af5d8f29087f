"""The SIoU paper's simulation: fit anchor boxes to target boxes by gradient descent on one loss."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor

from ..visualization.figures import new_figure
from .descent import ITERATIONS, descend, disc_points

CENTRE, RADIUS = 10.0, 3.0
ASPECTS = (1 / 4, 1 / 3, 1 / 2, 1, 2, 3, 4)
AREAS = (0.5, 0.67, 0.75, 1, 1.33, 1.5, 2)
CASES_PER_POINT = len(ASPECTS) * len(AREAS) * len(ASPECTS)
# A step can take a side past zero, where no IoU is defined. The paper does not say what it does.
MIN_SIDE = 1e-3
# Small enough for the loss's temporaries to stay in the CPU's cache.
CHUNK_POINTS = 50
# A fit has converged if its error is under this, a tenth of the target's side.
CONVERGED = 0.1
LABELS = {'iou': 'IoU', 'giou': 'GIoU', 'ciou': 'CIoU', 'eiou': 'EIoU', 'siou': 'SIoU'}


class BoxErrors(NamedTuple):
    """A case's error is |Δx| + |Δy| + |Δw| + |Δh|."""

    curve: np.ndarray  # (iterations + 1,): the mean over all cases
    final: np.ndarray  # (points, 343): each case's after the last step

    def summary(self) -> dict[str, Any]:
        return dict(
            mean_error=float(self.curve[-1]),
            worst_point=float(self.final.mean(1).max()),
            worst_case=float(self.final.max()),
            converged=float((self.final < CONVERGED).mean()),
            curve=self.curve.tolist(),
        )


def anchor_points(count: int, seed: int = 0) -> Tensor:
    """The anchors' centres (count, 2)."""
    return CENTRE + disc_points(count, RADIUS, torch.Generator().manual_seed(seed))


def box_cases(points: Tensor) -> tuple[Tensor, Tensor]:
    """Anchors (4, points, 343) and their targets (4, 1, 343), as cx, cy, w, h."""
    aspects = torch.tensor(ASPECTS)
    area, aspect, wanted = torch.cartesian_prod(torch.tensor(AREAS), aspects, aspects).T
    anchors = points[:, :1], points[:, 1:], (area * aspect).sqrt(), (area / aspect).sqrt()
    centre = torch.full_like(wanted, CENTRE)
    targets = torch.stack([centre, centre, wanted.sqrt(), wanted.rsqrt()])
    return torch.stack(torch.broadcast_tensors(*anchors)), targets[:, None]


def simulate_boxes(
    loss: Callable[..., Tensor],
    points: Tensor,
    iterations: int = ITERATIONS,
    advance: Callable[[int], None] = lambda cases: None,
) -> BoxErrors:
    """Fit every case at these points. `advance` hears how many cases each chunk has finished."""
    targets = box_cases(points[:1])[1]

    def objective(boxes: Tensor) -> Tensor:
        return loss(boxes.unbind(), targets.unbind())

    totals, finals = np.zeros(iterations + 1), []
    for chunk in points.split(CHUNK_POINTS):
        anchors = box_cases(chunk)[0]
        for step, boxes in enumerate(descend(anchors, objective, iterations)):
            boxes[2:].clamp_(min=MIN_SIDE)
            errors = (boxes - targets).abs_().sum(0)
            totals[step] += errors.sum().item()
        finals.append(errors)
        advance(errors.numel())
    return BoxErrors(totals / (len(points) * CASES_PER_POINT), torch.cat(finals).numpy())


def plot_box_curves(results: Mapping[str, BoxErrors]) -> Figure:
    """The paper's Fig. 8: error against iteration."""
    figure = new_figure(6.4, 3.8)
    axes = figure.subplots()
    for name, errors in results.items():
        axes.semilogy(errors.curve, label=LABELS.get(name, name))
    axes.set(xlabel='iteration', ylabel='mean error', title=f'{errors.final.size:,} cases')
    axes.grid(alpha=0.3)
    axes.legend()
    return figure


def plot_box_surfaces(results: Mapping[str, BoxErrors], points: Tensor) -> Figure:
    """The paper's Fig. 7: the final error over the starting point, each on a scale of its own."""
    figure = new_figure(2.8 * len(results), 2.9)
    figure.suptitle('Mean final error at each starting point (the scales differ)')
    for column, (name, errors) in enumerate(results.items(), 1):
        axes: Any = figure.add_subplot(1, len(results), column, projection='3d')
        heights = errors.final.mean(1)
        axes.plot_trisurf(*points.numpy().T, heights, cmap='viridis', antialiased=False)
        axes.set(title=LABELS.get(name, name), zlim=(0, heights.max()))
        axes.set_box_aspect(None, zoom=0.88)
        axes.tick_params(labelsize=7, pad=0)
    return figure
