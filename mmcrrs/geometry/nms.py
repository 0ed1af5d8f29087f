"""Non-maximum suppression."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from .overlap import boxes_meet, check_polygons, pair_iou, polygon_boxes

# Candidates are settled this many at a time, and only the survivors are compared with the rest.
# So memory is linear, and n copies of one object do not cost n² overlaps.
BLOCK = 128


def greedy_nms(
    scores: Tensor, clash: Callable[[Tensor, Tensor, bool], Tensor], max_kept: int | None = None
) -> Tensor:
    """Indices, by falling score, of the candidates that no better kept candidate clashes with.

    `clash(i, j, same)` gives a mask (len(i), len(j)) for two lists of indices. With `same` they
    are one list, and only the part above the diagonal is read.
    """
    waiting = scores.sort(descending=True, stable=True).indices
    kept = waiting[:0]
    while len(waiting) and (max_kept is None or len(kept) < max_kept):
        block, waiting = waiting[:BLOCK], waiting[BLOCK:]
        clashes = np.triu(clash(block, block, True).cpu().numpy(), 1)
        alive = np.ones(len(block), bool)
        for row in np.flatnonzero(clashes.any(1)):
            if alive[row]:
                alive &= ~clashes[row]
        block = block[torch.from_numpy(alive).to(block.device)]
        kept = torch.cat([kept, block])
        if len(waiting) and (max_kept is None or len(kept) < max_kept):
            waiting = waiting[~clash(block, waiting, False).any(0)]
    return kept[:max_kept]


@torch.no_grad()
def polygon_nms(
    polygons: Tensor,
    scores: Tensor,
    labels: Tensor,
    iou_threshold: float,
    max_kept: int | None = None,
) -> Tensor:
    """Drop each polygon whose exact IoU with a better one of its class exceeds `iou_threshold`.

    Args:
        polygons: (n, V, 2).
        scores: (n,).
        labels: (n,). Pass equal labels to suppress across classes.
        iou_threshold: from 0 to 1.
        max_kept: stop once this many are kept.

    Returns:
        The kept indices by falling score. Ties keep their input order.
    """
    check_polygons('polygons', polygons)
    if not scores.shape == labels.shape == polygons.shape[:1]:
        raise ValueError(
            f'scores and labels must have shape ({len(polygons)},), '
            f'got {tuple(scores.shape)} and {tuple(labels.shape)}'
        )
    if not 0 <= iou_threshold <= 1:
        raise ValueError(f'iou_threshold must be from 0 to 1, got {iou_threshold}')
    boxes = polygon_boxes(polygons)

    def clash(i: Tensor, j: Tensor, same: bool) -> Tensor:
        mask = (labels[i, None] == labels[j]) & boxes_meet(boxes[i], boxes[j])
        mask = mask.triu(1) if same else mask
        rows, columns = mask.nonzero().unbind(1)
        mask[rows, columns] = pair_iou(polygons, polygons, i[rows], j[columns]) > iou_threshold
        return mask

    return greedy_nms(scores, clash, max_kept)
