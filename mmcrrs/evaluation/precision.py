"""From matches to COCO's average precision, and its summary."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..tables import format_table
from .matching import FALSE, SIZES, SUBSETS, THRESHOLDS, TRUE, ZONES, Matches

RECALLS = np.linspace(0, 1, 101)
SIZE_NAMES = dict(zip(SIZES, ('small', 'medium', 'large'), strict=True))


class Row(NamedTuple):
    """One line of the report. With no objects to find, its APs are NaN."""

    key: str
    title: str
    objects: int
    ap: float
    ap50: float
    ap75: float


def _curve_area(outcomes: np.ndarray, objects: int) -> float:
    """The interpolated precision at 101 recalls, averaged, for outcomes in score order."""
    hits = np.flatnonzero(outcomes[outcomes <= max(TRUE, FALSE)] == TRUE)
    found = np.arange(1, len(hits) + 1)
    precision = np.maximum.accumulate((found / (hits + 1))[::-1])[::-1]
    return float(np.append(precision, 0)[np.searchsorted(found / objects, RECALLS)].mean())


def average_precisions(
    images: Sequence[Matches], num_classes: int, num_subsets: int = len(SUBSETS)
) -> tuple[np.ndarray, np.ndarray]:
    """AP (S, classes, T), NaN where there is nothing to find, and object counts (S, classes)."""
    scores, labels, outcomes, truth_labels, counts = map(np.concatenate, zip(*images, strict=True))
    aps = np.full((num_subsets, num_classes, len(THRESHOLDS)), np.nan)
    objects = np.stack([np.bincount(truth_labels[c], minlength=num_classes) for c in counts.T])
    order = np.lexsort((-scores, labels))
    starts = np.searchsorted(labels[order], np.arange(num_classes + 1))
    for label in range(num_classes):
        ranked = outcomes[order[starts[label] : starts[label + 1]], :num_subsets].transpose(1, 2, 0)
        for subset in np.flatnonzero(objects[:num_subsets, label]):
            curves = np.ascontiguousarray(ranked[subset])
            aps[subset, label] = [_curve_area(curve, objects[subset, label]) for curve in curves]
    return aps, objects


def _row(key: str, title: str, aps: np.ndarray, objects: np.ndarray) -> Row:
    """The mean of APs (classes, T) over the classes that have objects."""
    if not objects.any():
        return Row(key, title, 0, math.nan, math.nan, math.nan)
    mean = aps[objects > 0].mean(0)
    return Row(key, title, int(objects.sum()), float(mean.mean()), float(mean[0]), float(mean[5]))


def summarise(
    images: Sequence[Matches], cameras: Sequence[str | None], classes: Sequence[str]
) -> list[Row]:
    """Rows for everything, then by size, by distance from the centre, by class and by camera."""
    aps, objects = average_precisions(images, len(classes))
    rows = [_row('mAP', 'all', aps[0], objects[0])]
    for s, name in enumerate(SUBSETS[1:], 1):
        title = f'zone: {name}' if name in ZONES else f'size: {SIZE_NAMES[name]}'
        rows.append(_row(f'mAP_{name}', title, aps[s], objects[s]))
    for c, name in enumerate(classes):
        rows.append(_row(f'class/{name}', f'class: {name}', aps[0, [c]], objects[0, [c]]))
    for camera in sorted({camera for camera in cameras if camera}):
        own = [image for image, name in zip(images, cameras, strict=True) if name == camera]
        aps, objects = average_precisions(own, len(classes), 1)
        rows.append(_row(f'camera/{camera}', f'camera: {camera}', aps[0], objects[0]))
    return rows


def format_rows(rows: Sequence[Row]) -> str:
    """The report as a table."""
    cells = [
        (row.title, row.objects, *('n/a' if math.isnan(ap) else f'{ap:.3f}' for ap in row[3:]))
        for row in rows
    ]
    return format_table(('', 'objects', 'AP', 'AP50', 'AP75'), cells)
