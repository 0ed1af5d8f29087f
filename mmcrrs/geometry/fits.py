"""How well each kind of shape can stand for an outline, as the IoU of the two."""

from collections.abc import Sequence

import numpy as np
import shapely
import torch

from .outlines import outline_edges, outlines_to_rings, repair
from .overlap import polygon_iou
from .stars import outlines_to_stars, ray_directions, star_to_polygon

RAY_COUNTS = (12, 24, 36, 72)
ELLIPSE_VERTICES = 96


def _second_moments(outlines: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The integrals (n, 2, 2) of p pᵀ over each outline, about its centre."""
    edges, owner = outline_edges(outlines)
    a, b = edges[:, :2] - centres[owner], edges[:, 2:] - centres[owner]
    # Each edge and the centre span a triangle of signed area cross / 2.
    cross = a[:, 0] * b[:, 1] - a[:, 1] * b[:, 0]
    squares = sum(p[:, :, None] * p[:, None, :] for p in (a, b, a + b))
    moments = np.zeros((len(outlines), 2, 2))
    np.add.at(moments, owner, cross[:, None, None] * squares / 24)
    return moments


def fit_ellipses(outlines: np.ndarray) -> np.ndarray:
    """Ellipses (n,) with each outline's centroid and area, and the axes of its second moments."""
    centres = shapely.get_coordinates(shapely.centroid(outlines))
    spreads, axes = np.linalg.eigh(_second_moments(outlines, centres))
    radii = np.sqrt(np.maximum(spreads, 1e-12 * spreads[:, 1:]))
    radii *= np.sqrt(shapely.area(outlines) / (np.pi * radii.prod(1)))[:, None]
    rings = (ray_directions(ELLIPSE_VERTICES) * radii[:, None]) @ axes.transpose(0, 2, 1)
    return shapely.polygons(centres[:, None] + rings)


def fit_stars(outlines: np.ndarray, num_rays: int) -> np.ndarray:
    """The polygons (n,) that a model with this many rays is trained to predict."""
    return shapely.polygons(star_to_polygon(outlines_to_stars(outlines, num_rays)))


def outline_iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The IoU (n,) of geometries, pair by pair."""
    a, b, ious = repair(a), repair(b), np.zeros(len(a))
    # Rings are padded to the longest among them, so those of a like length go together.
    lengths = np.log2(1 + shapely.get_num_coordinates(a) + shapely.get_num_coordinates(b)) // 2
    for alike in (lengths == length for length in np.unique(lengths)):
        own, other = (torch.from_numpy(outlines_to_rings(side[alike])) for side in (a, b))
        ious[alike] = polygon_iou(own, other, aligned=True).numpy()
    return ious


def fit_ious(outlines: np.ndarray, ray_counts: Sequence[int] = RAY_COUNTS) -> dict[str, np.ndarray]:
    """For each kind of shape, by name, its IoU (n,) with valid outlines that have some area.

    Both boxes are the smallest that enclose the outline, as detectors' targets are.
    """
    shapes = {
        'box': shapely.envelope(outlines),
        'rotated box': shapely.oriented_envelope(outlines),
        'ellipse': fit_ellipses(outlines),
        **{f'{count} rays': fit_stars(outlines, count) for count in ray_counts},
    }
    return {name: outline_iou(outlines, fitted) for name, fitted in shapes.items()}
