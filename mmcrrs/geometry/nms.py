"""Non-maximum suppression, on NumPy arrays."""

from collections.abc import Callable

import numpy as np

from .rings import boxes_meet, ring_boxes, ring_iou

# Candidates are settled this many at a time, and only the survivors are compared with the rest.
# So memory is linear, and n copies of one object do not cost n² overlaps.
BLOCK = 128


def greedy_nms(
    scores: np.ndarray,
    clash: Callable[[np.ndarray, np.ndarray, bool], np.ndarray],
    max_kept: int | None = None,
) -> np.ndarray:
    """Indices, by falling score, of the candidates that no better kept candidate clashes with.

    `clash(i, j, same)` gives a mask (len(i), len(j)) for two lists of indices. With `same` they
    are one list, and only the part above the diagonal is read.
    """
    waiting = np.argsort(-scores, kind='stable')
    kept = waiting[:0]
    while len(waiting) and (max_kept is None or len(kept) < max_kept):
        block, waiting = waiting[:BLOCK], waiting[BLOCK:]
        clashes = np.triu(clash(block, block, True), 1)
        alive = np.ones(len(block), bool)
        for row in np.flatnonzero(clashes.any(1)):
            if alive[row]:
                alive &= ~clashes[row]
        kept = np.concatenate([kept, block[alive]])
        if len(waiting) and (max_kept is None or len(kept) < max_kept):
            waiting = waiting[~clash(block[alive], waiting, False).any(0)]
    return kept[:max_kept]


def ring_nms(
    rings: np.ndarray,
    scores: np.ndarray,
    labels: np.ndarray,
    iou_threshold: float,
    max_kept: int | None = None,
) -> np.ndarray:
    """`greedy_nms` in which two rings (n, V, 2) of one label clash above this exact IoU."""
    boxes = ring_boxes(rings)

    def clash(i: np.ndarray, j: np.ndarray, same: bool) -> np.ndarray:
        mask = (labels[i, None] == labels[j]) & boxes_meet(boxes[i], boxes[j])
        mask = np.triu(mask, 1) if same else mask
        rows, columns = mask.nonzero()
        mask[rows, columns] = ring_iou(rings, rings, i[rows], j[columns]) > iou_threshold
        return mask

    return greedy_nms(scores, clash, max_kept)
