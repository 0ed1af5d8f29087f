"""One list of a frame's objects, from what each of its views has found."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely

from ..cameras.views import View
from ..detections import Detections
from ..geometry.rings import largest_ring, ring_areas, untangle
from .viewing import Layout

# A polygon this many of a view's pixels from its border may go on past it.
BORDER = 2.0
# What is left of the score of such a piece, and of a guess in the whole frame, by the mode.
CUT_WEIGHT = 0.5
WHOLE_WEIGHTS = dict(whole=1.0, tiles=0.8, ceiling=0.6, upright=0.6)
# Two views show one object if its shapes have this IoU, or else this IoU but different classes.
SAME_IOU, RIVAL_IOU = 0.35, 0.75
# Or if this share of a piece lies in the other. Two pieces need only the second share.
INSIDE, JOINED = 0.7, 0.3
# What is left of the score of a whole guess inside a better one. It is mostly a part of that.
PART_WEIGHT = 0.5


class _Guesses(NamedTuple):
    """Detections in the frame's pixels. `views` numbers them, from 0 for the whole frame."""

    rings: np.ndarray
    centers: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    views: np.ndarray
    cut: np.ndarray


def _is_cut(rings: np.ndarray, view: View, region: shapely.Polygon) -> np.ndarray:
    """Whether each ring reaches a border of the view at which the picture goes on."""
    step = (rings > np.subtract(view.size, BORDER)).astype(int) - (rings < BORDER)
    ring, vertex = np.nonzero(step.any(2))
    beyond = rings[ring, vertex].clip(0, view.size) + 2 * BORDER * step[ring, vertex]
    return np.isin(np.arange(len(rings)), ring[shapely.contains_xy(region, view.to_frame(beyond))])


def _gather(layout: Layout, found: Sequence[Detections]) -> _Guesses:
    parts = []
    for number, (view, own) in enumerate(zip([None, *layout.views], found, strict=True)):
        rings, centers = own.polygons.astype(float), np.asarray(own.centers, float)
        cut = np.zeros(len(own), bool)
        if view is None:
            weight = np.array(WHOLE_WEIGHTS[layout.mode])
        else:
            cut = _is_cut(rings, view, layout.region)
            rings, centers = view.to_frame(rings), view.to_frame(centers)
            weight = np.where(cut, CUT_WEIGHT, 1)
        scores = own.scores * weight
        parts.append((rings, centers, scores, own.labels, np.full(len(own), number), cut))
    guesses = _Guesses(*map(np.concatenate, zip(*parts, strict=True)))
    rings = untangle(guesses.rings)
    shapes, seen = shapely.polygons(rings), np.ones(len(rings), bool)
    for index in np.flatnonzero(~shapely.covers(layout.region, shapes)):
        inside = shapes[index] & layout.region
        if seen_part := inside.area > min(1, shapes[index].area / 2):
            rings[index] = largest_ring(inside, rings[index])
        seen[index] = seen_part
    order = np.flatnonzero(seen)[np.argsort(-guesses.scores[seen], kind='stable')]
    return _Guesses(*(column[order] for column in guesses._replace(rings=rings)))


def _matches(guesses: _Guesses) -> tuple[np.ndarray, ...]:
    """Pairs of a guess and a weaker one that belongs with it.

    Also, for each, whether the weaker is the same object, and whether it shows more of that.
    """
    shapes, (rings, _, _, labels, views, cut) = shapely.polygons(guesses.rings), guesses
    a, b = shapely.STRtree(shapes).query(shapes)
    a, b = np.stack([a, b])[:, a < b]
    shared, area_a, area_b = ring_areas(rings, rings, a, b)
    iou, alike = shared / (area_a + area_b - shared).clip(1e-9), labels[a] == labels[b]
    pieces = cut[a] & cut[b] & (shared > JOINED * np.minimum(area_a, area_b))
    completes = alike & (pieces | (cut[a] & (shared > INSIDE * area_a)))
    inside = alike & (shared > INSIDE * area_b)
    same = (alike & (iou > SAME_IOU)) | (inside & cut[b]) | completes | (iou > RIVAL_IOU)
    related = same | inside
    # One view can tell two objects apart that overlap this much, so both of those stay.
    same &= views[a] != views[b]
    return tuple(column[related] for column in (a, b, same, completes & same))


def merge_views(layout: Layout, found: Sequence[Detections]) -> Detections:
    """Each object once, in the frame's pixels and inside what the lens sees, by falling score.

    The best guess at an object stands for it. If a view's border has cut that one, a whole guess
    gives the shape or, for an object that no view holds, all the pieces do. Classes are kept apart
    unless two shapes all but coincide, so a car does not swallow its driver.

    Args:
        found: the detections in the whole frame, and then those in each view's own pixels.
    """
    guesses = _gather(layout, found)
    rings, centers, scores, labels, _, cut = guesses
    better, weaker, same, completes = _matches(guesses)
    starts = np.searchsorted(better, np.arange(len(rings) + 1))
    free, doubted, kept = np.ones(len(rings), bool), np.zeros(len(rings), bool), []
    for index in range(len(rings)):
        if not free[index]:
            continue
        shown = [index]
        for member in shown:  # It grows, as each piece may lead on to another.
            pairs = slice(starts[member], starts[member + 1])
            new = free[weaker[pairs]]
            free[weaker[pairs][same[pairs]]] = False
            doubted[weaker[pairs]] = True
            shown += weaker[pairs][new & completes[pairs]].tolist()
        if whole := [member for member in shown if not cut[member]]:
            rings[index], centers[index] = rings[min(whole)], centers[min(whole)]
        elif len(shown) > 1:
            joined = shapely.union_all(shapely.polygons(rings[shown]))
            rings[index] = largest_ring(joined, rings[index])
        kept.append(index)
    scores = scores * np.where(doubted, PART_WEIGHT, 1)
    best = np.array(kept, int)[np.argsort(-scores[kept], kind='stable')]
    return Detections(
        untangle(rings[best].astype(np.float32)),
        scores[best].astype(np.float32),
        labels[best],
        centers[best].astype(np.float32),
        classes=found[0].classes,
    )
