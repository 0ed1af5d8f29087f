"""Rings (n, V, 2) as NumPy arrays: their boxes, their exact overlap, and making them valid."""

from functools import lru_cache
from typing import Any

import numpy as np
import shapely

from .outlines import outlines_to_rings, repair

EPS = 1e-6
# A NumPy array or a tensor.
Array = Any


def ring_boxes(rings: np.ndarray) -> np.ndarray:
    """Bounding boxes (n, 4), as x1, y1, x2, y2."""
    x, y = rings[..., 0], rings[..., 1]
    return np.stack([x.min(1), y.min(1), x.max(1), y.max(1)], 1)


def enclosed(rings: np.ndarray, kind: str | None) -> np.ndarray:
    """Each ring's smallest 'upright' or 'rotated' box, or with None the ring itself."""
    if kind == 'upright':
        return ring_boxes(rings)[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2)
    if kind == 'rotated':
        return outlines_to_rings(repair(shapely.oriented_envelope(shapely.multipoints(rings))))
    return rings


def boxes_meet(a: Array, b: Array) -> Array:
    """Which boxes of `a` (n, 4) share some area with which of `b` (m, 4), as a mask (n, m)."""
    (ax1, ay1, ax2, ay2), (bx1, by1, bx2, by2) = a.T[..., None], b.T
    # Written with negations so that a NaN reaches the result and is not mistaken for "apart".
    return ~((ax1 >= bx2) | (bx1 >= ax2) | (ay1 >= by2) | (by1 >= ay2))


def ring_areas(
    a: np.ndarray, b: np.ndarray, ia: np.ndarray, ib: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Areas (P,) of the intersection of `a[ia]` and `b[ib]`, and of each of the two."""
    from .overlap_cpu import signed_areas  # Numba is slow to import.

    dtype = np.result_type(a, b, np.float32)
    a, b = (np.ascontiguousarray(rings, dtype) for rings in (a, b))
    shared, own_a, own_b = signed_areas(a, b, np.ascontiguousarray(ia), np.ascontiguousarray(ib))
    return shared * np.sign(own_a) * np.sign(own_b), np.abs(own_a), np.abs(own_b)


def ring_iou(a: np.ndarray, b: np.ndarray, ia: np.ndarray, ib: np.ndarray) -> np.ndarray:
    """IoU (P,) of `a[ia]` and `b[ib]`. Two empty rings have an IoU of 0."""
    shared, area_a, area_b = ring_areas(a, b, ia, ib)
    union = area_a + area_b - shared
    return (shared / np.where(union <= 0, 1, union)).clip(0, 1)


@lru_cache(maxsize=16)
def _ring_of(area: shapely.Geometry) -> np.ndarray:
    return outlines_to_rings(repair([area]))


def mostly_in(rings: np.ndarray, area: shapely.Geometry | None) -> np.ndarray:
    """Whether more than half of each ring lies in an area."""
    if area is None:
        return np.zeros(len(rings), bool)
    each = np.arange(len(rings))
    shared, own, _ = ring_areas(rings, _ring_of(area), each, np.zeros_like(each))
    return shared > own / 2


def _as_ring(loop: shapely.Polygon, like: np.ndarray) -> np.ndarray:
    """A polygon's shell with the length and type of the ring `like`."""
    tolerance = 0.01
    while len(loop.exterior.coords) > len(like) + 1:
        loop, tolerance = loop.simplify(tolerance), 2 * tolerance
    points = np.array(shapely.orient_polygons(loop).exterior.coords[:-1], like.dtype)
    return points[np.minimum(np.arange(len(like)), len(points) - 1)]


def largest_ring(outline: shapely.Geometry, like: np.ndarray) -> np.ndarray:
    """The shell of an outline's largest part, with the length and type of the ring `like`."""
    parts = shapely.get_parts(outline)
    return _as_ring(shapely.Polygon(parts[shapely.area(parts).argmax()].exterior), like)


def _largest_loop(ring: np.ndarray) -> np.ndarray:
    (outline,) = repair([shapely.Polygon(ring)])
    if shapely.area(shapely.get_parts(outline)).max(initial=0) > EPS:
        loop = largest_ring(outline, ring)
        if shapely.Polygon(loop).is_valid:  # Rounding can make edges cross again.
            return loop
    hull = shapely.multipoints(ring).convex_hull.buffer(0.5, quad_segs=1)
    return _as_ring(hull.simplify(0.1), ring)


def untangle(rings: np.ndarray) -> np.ndarray:
    """Valid rings of the same shape. One that crosses itself becomes its largest loop, padded."""
    tangled = np.flatnonzero(~shapely.is_valid(shapely.polygons(rings)))
    if len(tangled):
        rings = rings.copy()
        rings[tangled] = [_largest_loop(ring) for ring in rings[tangled]]
    return rings
