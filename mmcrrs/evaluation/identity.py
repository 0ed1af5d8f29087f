"""HOTA (Luiten et al., 2021) and IDF1 (Ristani et al., 2016): how well tracks follow the truth."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import scipy

THRESHOLDS = np.arange(1, 20) / 20
IDF1_THRESHOLD = 0.5
EPSILON = float(np.finfo(float).eps)


class Comparison(NamedTuple):
    """The T true and F found shapes of one sequence, and the P pairs of them that overlap.

    Shapes and pairs are in the order of their frames.
    """

    true_ids: np.ndarray  # (T,)
    found_ids: np.ndarray  # (F,)
    frame: np.ndarray  # (P,)
    true: np.ndarray  # (P,), an index into `true_ids`
    found: np.ndarray  # (P,), an index into `found_ids`
    iou: np.ndarray  # (P,)


def _matched(
    groups: np.ndarray, rows: np.ndarray, columns: np.ndarray, gain: np.ndarray
) -> np.ndarray:
    """Which pairs make up the one-to-one matching with the most gain, within each run of groups."""
    chosen = np.zeros(len(gain), bool)
    if not len(gain):
        return chosen
    starts = np.flatnonzero(np.r_[True, groups[1:] != groups[:-1]])
    lengths = np.diff(np.r_[starts, len(gain)])
    rows, columns = (v - np.minimum.reduceat(v, starts).repeat(lengths) for v in (rows, columns))
    shapes = np.maximum.reduceat(np.stack([rows, columns], 1), starts) + 1
    spans = pairwise([*starts.tolist(), len(gain)])
    for (start, end), shape in zip(spans, shapes.tolist(), strict=True):
        row, column = rows[start:end], columns[start:end]
        table, partner = np.zeros(shape), np.full(shape[0], -1)
        table[row, column] = gain[start:end]
        best_rows, best_columns = scipy.optimize.linear_sum_assignment(table, maximize=True)
        partner[best_rows] = best_columns
        chosen[start:end] = partner[row] == column
    return chosen


def _counts(sequence: Comparison) -> np.ndarray:
    """For each threshold: hits, their summed association, hits by identity, and all shapes."""
    _, _, frame, true, found, iou = sequence
    (_, true_track, true_length), (_, found_track, found_length) = (
        np.unique(ids, return_inverse=True, return_counts=True) for ids in sequence[:2]
    )
    # A link is a true and a found track that ever overlap.
    width = max(len(found_length), 1)
    links, link = np.unique(true_track[true] * width + found_track[found], return_inverse=True)
    link_true, link_found = np.divmod(links, width)
    length = true_length[link_true] + found_length[link_found]

    share = iou / (np.bincount(true, iou)[true] + np.bincount(found, iou)[found] - iou)
    together = np.bincount(link, share, len(links))
    matched = _matched(frame, true, found, (together / (length - together))[link] * iou)

    def hits(wanted: np.ndarray, threshold: float) -> np.ndarray:
        return np.bincount(link[wanted & (iou >= threshold - EPSILON)], minlength=len(links))

    near = hits(np.ones_like(matched), IDF1_THRESHOLD)
    identified = near[_matched(np.zeros(len(links)), link_true, link_found, near)].sum()
    shapes = len(true_track) + len(found_track)
    by_threshold = (hits(matched, threshold) for threshold in THRESHOLDS)
    return np.array(
        [(n.sum(), (n * n / (length - n)).sum(), identified, shapes) for n in by_threshold]
    )


def track_scores(sequences: Sequence[Comparison]) -> dict[str, float]:
    """HOTA, its two parts and IDF1, from 0 to 1. Sequences are combined as TrackEval does."""
    hits, association, identified, shapes = sum(map(_counts, sequences), np.zeros((19, 4))).T
    detection = hits / np.maximum(shapes - hits, 1)
    association = association / np.maximum(hits, 1)
    return dict(
        HOTA=float(np.sqrt(detection * association).mean()),
        DetA=float(detection.mean()),
        AssA=float(association.mean()),
        IDF1=float(2 * identified[0] / max(shapes[0], 1)),
    )
