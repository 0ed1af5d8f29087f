"""COCO's matching of one image's detections to its objects, on exact IoU.

pycocotools matches in Python loops, which take most of its time, and knows only subsets by area.
The tests hold this to its results.

Shapes: D detections, G objects, S subsets, T thresholds.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from ..cameras.lens import Lens
from ..datasets.records import NO_CLASS
from ..geometry.jit import kernel
from ..geometry.overlap import pair_areas
from ..geometry.rings import enclosed

THRESHOLDS = np.linspace(0.5, 0.95, 10)
# An IoU that is exactly a threshold must not miss it through rounding.
TOLERANCE = 1e-10
SIZES = {'s': (0, 32**2), 'm': (32**2, 96**2), 'l': (96**2, np.inf)}
ZONES = ('centre', 'middle', 'rim')
# Where one zone ends and the next begins: in degrees off the optical axis or, with no calibration,
# in shares of half the image's longer side.
ZONE_ANGLES = (30, 60)
ZONE_RADII = (1 / 3, 2 / 3)
SUBSETS = ('all', *SIZES, *ZONES)
FALSE, TRUE, IGNORED = 0, 1, 2


class Shapes(NamedTuple):
    """Detections or objects of one image. `values` are the scores, or the ignore flags."""

    rings: np.ndarray  # (n, V, 2), float64
    labels: np.ndarray
    values: np.ndarray


class Matches(NamedTuple):
    """All that AP needs to know of one image."""

    scores: np.ndarray  # (D,)
    labels: np.ndarray  # (D,)
    outcomes: np.ndarray  # (D, S, T): FALSE, TRUE or IGNORED
    truth_labels: np.ndarray  # (G,)
    truth_counts: np.ndarray  # (G, S): whether the object is to be found in each subset


@kernel
def _measure(rings: np.ndarray) -> np.ndarray:
    """Each ring's x1, y1, x2, y2, area and centroid: (n, 7)."""
    out = np.empty((len(rings), 7))
    for i in range(len(rings)):
        ox, oy = rings[i, 0, 0], rings[i, 0, 1]
        x1 = y1 = x2 = y2 = area = mx = my = 0.0
        for v in range(1, rings.shape[1]):
            ax, ay = rings[i, v - 1, 0] - ox, rings[i, v - 1, 1] - oy
            bx, by = rings[i, v, 0] - ox, rings[i, v, 1] - oy
            x1, y1, x2, y2 = min(x1, bx), min(y1, by), max(x2, bx), max(y2, by)
            cross = ax * by - ay * bx
            area, mx, my = area + cross, mx + (ax + bx) * cross, my + (ay + by) * cross
        share = 1 / (3 * area) if area != 0 else 0.0
        out[i] = x1 + ox, y1 + oy, x2 + ox, y2 + oy, abs(area) / 2, ox + mx * share, oy + my * share
    return out


def _shared_areas(a: np.ndarray, b: np.ndarray, ia: np.ndarray, ib: np.ndarray) -> np.ndarray:
    return pair_areas(*map(torch.from_numpy, (a, b, ia, ib)))[0].numpy()


def _visible_areas(rings: np.ndarray, measures: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Areas inside the image. A mask could hold no more, so this keeps the figures comparable."""
    areas = measures[:, 4].copy()
    cut = np.flatnonzero((measures[:, :2] < 0).any(1) | (measures[:, 2:4] > size).any(1))
    if len(cut):
        frame = np.array([[[0.0, 0], [1, 0], [1, 1], [0, 1]]]) * size
        # Wholly outside, rounding can leave less than nothing, which belongs to no size.
        areas[cut] = _shared_areas(rings, frame, cut, np.zeros_like(cut)).clip(0)
    return areas


def _memberships(
    areas: np.ndarray, centres: np.ndarray, size: tuple[int, int], lens: Lens | None
) -> np.ndarray:
    """Which subsets (n, S) each shape belongs to."""
    if lens is None:
        radii = np.hypot(*(centres - np.divide(size, 2)).T) / (max(size) / 2)
        zone = np.digitize(radii, ZONE_RADII)
    else:
        zone = np.digitize(np.degrees(lens.angles(centres)), ZONE_ANGLES)
    columns = [(areas >= low) & (areas <= high) for low, high in SIZES.values()]
    return np.stack([np.ones(len(areas), bool), *columns, *(zone == z for z in range(3))], 1)


@kernel
def _greedy(
    iou: np.ndarray, crowd: np.ndarray, counts: np.ndarray, member: np.ndarray, limits: np.ndarray
) -> np.ndarray:
    """In score order, each detection takes the best free object, and an ignored one only last."""
    outcomes = np.empty((len(iou), counts.shape[1], len(limits)), np.uint8)
    taken = np.zeros((len(crowd), counts.shape[1], len(limits)), np.bool_)
    near = np.empty(len(crowd), np.int64)
    for d in range(len(iou)):
        found = 0
        for g in range(len(crowd)):
            if iou[d, g] >= limits[0]:
                near[found] = g
                found += 1
        for s in range(counts.shape[1]):
            for t in range(len(limits)):
                best, best_rank = -1, 0.0
                for g in near[:found]:
                    rank = iou[d, g] + 2 * counts[g, s]
                    if iou[d, g] >= limits[t] and rank >= best_rank and not taken[g, s, t]:
                        best, best_rank = g, rank
                if best < 0:
                    outcomes[d, s, t] = FALSE if member[d, s] else IGNORED
                else:
                    outcomes[d, s, t] = TRUE if counts[best, s] else IGNORED
                    taken[best, s, t] = not crowd[best]
    return outcomes


def _best_of_each_class(detections: Shapes, max_dets: int | None) -> Shapes:
    order = np.lexsort((-detections.values, detections.labels))
    labels = detections.labels[order]
    order = order[np.arange(len(order)) - np.searchsorted(labels, labels) < (max_dets or np.inf)]
    return Shapes(*(column[order] for column in detections))


def _overlaps(
    detections: Shapes, truth: Shapes, real: np.ndarray, size: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The IoU (D, G), given the objects' measures, and the detections' areas and centroids."""
    found = _measure(detections.rings)
    areas, crowd = _visible_areas(detections.rings, found, size), truth.values
    related = (truth.labels[:, None] == detections.labels) | (truth.labels == NO_CLASS)[:, None]
    for axis in (0, 1):
        related &= real[:, None, axis] < found[:, axis + 2]
        related &= real[:, None, axis + 2] > found[:, axis]
    g, d = np.nonzero(related)
    shared = _shared_areas(detections.rings, truth.rings, d, g)
    iou = np.zeros(related.shape[::-1])
    # Against a crowd, what counts is the share of the detection that lies inside it.
    iou[d, g] = shared / np.maximum(areas[d] + np.where(crowd[g], 0, real[g, 4] - shared), 1e-12)
    return iou, areas, found[:, 5:]


def match_image(
    detections: Shapes,
    truth: Shapes,
    size: tuple[int, int],
    lens: Lens | None,
    max_dets: int | None,
    kinds: Sequence[str | None] = (),
) -> Matches:
    """Match up to `max_dets` detections of each class, in an image of this width and height.

    `kinds` says which objects are boxes. A detection meets each of those as `enclosed` gives it.
    """
    detections, real = _best_of_each_class(detections, max_dets), _measure(truth.rings)
    crowd, iou = truth.values, np.zeros((len(detections.rings), len(real)))
    # The most common kind comes last, and so gives the detections their sizes.
    for kind in sorted(dict.fromkeys(kinds), key=kinds.count) or [None]:
        own = [index for index, other in enumerate(kinds) if other == kind] or slice(None)
        shapes = detections._replace(rings=enclosed(detections.rings, kind))
        objects = Shapes(*(column[own] for column in truth))
        iou[:, own], areas, centres = _overlaps(shapes, objects, real[own], size)
    member = _memberships(
        np.concatenate([areas, real[:, 4]]), np.concatenate([centres, real[:, 5:]]), size, lens
    )
    counts = member[len(areas) :] & ~crowd[:, None]
    outcomes = _greedy(iou, crowd, counts, member[: len(areas)], THRESHOLDS - TOLERANCE)
    return Matches(detections.values, detections.labels, outcomes, truth.labels, counts)
