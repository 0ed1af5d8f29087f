"""Contours: rings (n, V, 2) whose vertices move freely, and which so can cross themselves."""

import numpy as np
import shapely
import torch
from torch import Tensor

from .outlines import repair
from .overlap import pair_areas

EPS = 1e-6


def resample(rings: Tensor, vertices: int) -> Tensor:
    """Rings (n, vertices, 2) with their points at equal steps along these, from the first on."""
    edges = rings.roll(-1, 1) - rings
    lengths = edges.square().sum(2).add(EPS).sqrt()
    # As a product, since torch has no deterministic `cumsum` on CUDA.
    ends = lengths @ torch.ones(int(rings.shape[1]), int(rings.shape[1])).to(rings).triu()
    along = ends[:, -1:] * torch.arange(vertices, device=rings.device) / vertices
    # ONNX has no `searchsorted`.
    edge = (ends[:, None, :-1] <= along[..., None]).sum(2)
    share = 1 - (ends.gather(1, edge) - along) / lengths.gather(1, edge)
    pairs = edge[..., None].expand(-1, -1, 2)
    return rings.gather(1, pairs) + share[..., None] * edges.gather(1, pairs)


def tangents(rings: Tensor) -> Tensor:
    """The unit direction (n, V, 2) of each ring at each vertex."""
    chords = rings.roll(-1, 1) - rings.roll(1, 1)
    return chords / chords.square().sum(2, keepdim=True).add(EPS).sqrt()


def contour_iou(rings: Tensor, truth: Tensor) -> Tensor:
    """The IoU (n,) of each ring with its simple `truth`, lowered wherever the ring crosses itself.

    Plain IoU would reward a ring that goes round twice. With w as its winding number, this has ∫w²
    in the place of the ring's area, and ∫w² is the ring's overlap with itself.
    """
    index = torch.arange(len(rings), device=rings.device)
    shared, _, true_area = pair_areas(rings, truth, index, index)
    covered = pair_areas(rings, rings, index, index)[0]
    return (shared / (covered + true_area - shared).clamp(min=EPS)).clamp(0, 1).to(rings.dtype)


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


def untangle(rings: Tensor) -> Tensor:
    """Valid rings of the same shape. One that crosses itself becomes its largest loop, padded."""
    points = rings.detach().cpu().numpy()
    tangled = np.flatnonzero(~shapely.is_valid(shapely.polygons(points)))
    if not len(tangled):
        return rings
    points = points.copy()
    points[tangled] = [_largest_loop(ring) for ring in points[tangled]]
    return torch.from_numpy(points).to(rings.device)
