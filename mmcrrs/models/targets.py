"""A batch's predictions and ground truth, flattened so that nothing has to loop over images.

Shapes: B images, P priors, C classes, N rays, G objects in the whole batch.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from mmengine.structures import InstanceData
from torch import Tensor

from ..geometry.raster import covered_cells
from ..geometry.stars import star_to_polygon


class Level(NamedTuple):
    """One feature map's grid of priors."""

    height: int
    width: int
    stride: int


class Predictions(NamedTuple):
    """The head's decoded outputs, in float32: levels in order, each row by row."""

    stars: Tensor  # (B, P, 2 + N)
    cls_logits: Tensor  # (B, P, C)
    obj_logits: Tensor  # (B, P)
    levels: list[Level]


class Targets(NamedTuple):
    """All objects of a batch."""

    stars: Tensor  # (G, 2 + N)
    boxes: Tensor  # (G, 4)
    labels: Tensor  # (G,)
    image: Tensor  # (G,)
    ignored: Tensor  # (B, P): the priors inside an ignore region
    outlines: Tensor | None = None  # (G, V, 2)

    def rings(self) -> Tensor:
        """What IoU is measured against (G, V, 2): the outlines if given, or else the stars."""
        return star_to_polygon(self.stars) if self.outlines is None else self.outlines


def _owners(parts: Sequence[Tensor]) -> Tensor:
    """For each row of the concatenated parts, the part that it came from."""
    owners = torch.repeat_interleave(torch.tensor([len(part) for part in parts]))
    return owners.to(parts[0].device, non_blocking=True)


def sparing_unlabelled(
    targets: Targets, cls_logits: Tensor, unlabelled: Sequence[Sequence[int]]
) -> Targets:
    """Also ignore each prior (B, P, C) whose best class is one that its image does not label.

    Such a prior could only report that class, and the image cannot say whether it would be right.
    """
    if not any(unlabelled):
        return targets
    rows = [[label in own for label in range(cls_logits.shape[2])] for own in unlabelled]
    spared = torch.tensor(rows, device=cls_logits.device).gather(1, cls_logits.argmax(2))
    return targets._replace(ignored=targets.ignored | spared)


def gather_targets(
    instances: Sequence[InstanceData],
    ignore_edges: Sequence[Tensor],
    levels: Sequence[Level],
    with_outlines: bool = False,
) -> Targets:
    """Join each image's `gt_instances` and, if there are any, its `ignore_edges`."""
    stars, boxes, labels = ([i[key] for i in instances] for key in ('stars', 'bboxes', 'labels'))
    if any(len(edges) for edges in ignore_edges):
        edges, image = torch.cat(list(ignore_edges)), _owners(ignore_edges)
        grids = [covered_cells(edges, image, len(stars), (h, w), stride) for h, w, stride in levels]
        ignored = torch.cat([grid.flatten(1) for grid in grids], 1)
    else:
        priors = sum(level.height * level.width for level in levels)
        ignored = stars[0].new_zeros((len(stars), priors), dtype=torch.bool)
    outlines = torch.cat([i.outlines for i in instances]).float() if with_outlines else None
    return Targets(
        torch.cat(stars).float(),
        torch.cat(boxes),
        torch.cat(labels),
        _owners(stars),
        ignored,
        outlines,
    )
