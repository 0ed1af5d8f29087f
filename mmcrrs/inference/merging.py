"""One list of a frame's objects, from what each of its views has found."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely

from ..cameras.views import View
from ..detections import Detections
from ..geometry.rings import largest_ring, mostly_in, ring_areas, untangle
from .viewing import Layout

# A polygon this many of a view's pixels from its border may go on past it.
BORDER = 2.0
# What is left of the score of such a piece, and of a guess in the whole frame, by the mode.
CUT_WEIGHT = 0.5
WHOLE_WEIGHTS = dict(whole=1.0, tiles=0.8, ceiling=0.6, tilted=0.6, upright=0.6)
# Two views show one object if its shapes have this IoU, or else this IoU but different classes.
SAME_IOU, RIVAL_IOU = 0.35, 0.75
# Or if this share of a piece lies in the other. Two pieces need only the second share.
INSIDE, JOINED = 0.7, 0.3
# A piece of another class must also fill this share of what its view shows of the other.
FILLED = 0.5
# A guess gives its shape to a better one's piece only if it has this share of that one's score,
SUPPORT = 0.25
# and if that piece holds this share of what the piece's view shows of it.
AGREED = 0.5
# Pieces are not joined around a gap that is larger than this share of them.
GAP = 0.1
# What is left of the score of a whole guess inside a better one. It is mostly a part of that.
PART_WEIGHT = 0.5


class _Guesses(NamedTuple):
    """Detections in the frame's pixels, by falling score.

    Attributes:
        views: from 1, or 0 for the whole frame. One with a shape from several is below 0.
        cut: whether it is only a piece.
        doubted: whether it lies inside a better one.
    """

    rings: np.ndarray
    centers: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    views: np.ndarray
    cut: np.ndarray
    doubted: np.ndarray

    def only(self, index: np.ndarray) -> '_Guesses':
        return _Guesses(*(column[index] for column in self))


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
            rings, centers = (layout.attitude.to_frame(a, layout.size) for a in (rings, centers))
        else:
            cut = _is_cut(rings, view, layout.region)
            rings, centers = view.to_frame(rings), view.to_frame(centers)
            weight = np.where(cut, CUT_WEIGHT, 1)
        scores = own.scores * weight
        views, doubted = np.full(len(own), number), np.zeros(len(own), bool)
        parts.append((rings, centers, scores, own.labels, views, cut, doubted))
    guesses = _Guesses(*map(np.concatenate, zip(*parts, strict=True)))
    rings = untangle(guesses.rings)
    shapes, seen = shapely.polygons(rings), np.ones(len(rings), bool)
    for index in np.flatnonzero(~shapely.covers(layout.region, shapes)):
        inside = shapes[index] & layout.region
        if seen_part := inside.area > min(1, shapes[index].area / 2):
            rings[index] = largest_ring(inside, rings[index])
        seen[index] = seen_part
    seen &= ~mostly_in(rings, layout.body)  # Or its pieces would be joined to a neighbour's.
    order = np.flatnonzero(seen)[np.argsort(-guesses.scores[seen], kind='stable')]
    return guesses._replace(rings=rings).only(order)


def _area_in_view(shapes: np.ndarray, views: np.ndarray, layout: Layout) -> np.ndarray:
    """How much of each shape lies in the view of its number."""
    seen = [layout.views[view - 1].footprint if view > 0 else layout.region for view in views]
    return shapely.area(shapely.intersection(shapes, np.array(seen, object)))


def _matches(guesses: _Guesses, layout: Layout) -> tuple[np.ndarray, ...]:
    """Pairs of a guess and a weaker one that belongs with it.

    Also, for each, whether the weaker is the same object, and whether it shows more of that.
    """
    shapes, (rings, _, scores, labels, views, cut, _) = shapely.polygons(guesses.rings), guesses
    a, b = shapely.STRtree(shapes).query(shapes)
    a, b = np.stack([a, b])[:, a < b]
    shared, area_a, area_b = ring_areas(rings, rings, a, b)
    iou, alike = shared / (area_a + area_b - shared).clip(1e-9), labels[a] == labels[b]
    pieces = cut[a] & cut[b] & (shared > JOINED * np.minimum(area_a, area_b))
    completes = alike & (pieces | (cut[a] & (shared > INSIDE * area_a)))
    completes &= scores[b] > SUPPORT * scores[a]
    own = np.flatnonzero(completes)
    completes[own] = shared[own] > AGREED * _area_in_view(shapes[b[own]], views[a[own]], layout)
    inside = alike & (shared > INSIDE * area_b)
    same = (alike & (iou > SAME_IOU)) | (inside & cut[b]) | completes | (iou > RIVAL_IOU)
    # A view that holds a third of a train may well take that for a truck.
    rival = np.flatnonzero(~same & cut[b] & (shared > INSIDE * area_b))
    same[rival] = shared[rival] > FILLED * _area_in_view(shapes[a[rival]], views[b[rival]], layout)
    related = same | inside
    # One view can tell two objects apart that overlap this much, so both of those stay.
    same &= views[a] != views[b]
    return tuple(column[related] for column in (a, b, same, completes & same))


def _joined(pieces: np.ndarray) -> shapely.Geometry:
    """Their union. A polygon has no holes, so a piece that would enclose the road stays out."""
    joined = pieces[0]
    for piece in pieces[1:]:
        more = joined | piece
        filled = shapely.polygons(shapely.get_exterior_ring(shapely.get_parts(more)))
        joined = more if shapely.area(filled).sum() <= (1 + GAP) * more.area else joined
    return joined


def _merge(guesses: _Guesses, layout: Layout) -> tuple[_Guesses, bool]:
    """The best guess of each group that shows one object, and whether any has a new shape."""
    rings, centers, _, _, views, cut, doubted = guesses
    better, weaker, same, completes = _matches(guesses, layout)
    starts = np.searchsorted(better, np.arange(len(rings) + 1))
    free, kept, reshaped = np.ones(len(rings), bool), [], False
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
        if len(shown) > 1:
            if whole := [member for member in shown if not cut[member]]:
                rings[index], centers[index] = rings[min(whole)], centers[min(whole)]
            else:
                rings[index] = largest_ring(_joined(shapely.polygons(rings[shown])), rings[index])
            views[index], cut[index], reshaped = views.min(initial=0) - 1, not whole, True
        kept.append(index)
    return guesses.only(np.array(kept, int)), reshaped


def merge_views(layout: Layout, found: Sequence[Detections]) -> Detections:
    """Each object once, in the frame's pixels and inside what the lens sees, by falling score.

    The best guess at an object stands for it. If a view's border has cut that one, a whole guess
    gives the shape or, for an object that no view holds, all the pieces do. Classes are kept apart
    unless two shapes all but coincide in a view, so a car does not swallow its driver.

    Args:
        found: the detections in the whole frame, and then those in each view's own pixels.
    """
    guesses, reshaped = _gather(layout, found), True
    while reshaped:  # A shape that has grown may now hold others.
        guesses, reshaped = _merge(guesses, layout)
    guesses = guesses._replace(scores=guesses.scores * np.where(guesses.doubted, PART_WEIGHT, 1))
    best = guesses.only(np.argsort(-guesses.scores, kind='stable'))
    return Detections(
        untangle(best.rings.astype(np.float32)),
        best.scores.astype(np.float32),
        best.labels,
        best.centers.astype(np.float32),
        classes=found[0].classes,
    )
