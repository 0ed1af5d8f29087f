"""Stars: `(cx, cy, r_0 … r_{N-1})`. Ray 0 points right, and the rest turn evenly towards +y."""

from functools import lru_cache
from typing import TypeVar

import numpy as np
import shapely
import torch
from shapely import Geometry
from torch import Tensor

from .jit import kernel
from .outlines import outline_edges, repair

Array = TypeVar('Array', np.ndarray, Tensor)

# No radius is shorter than this times √area. Near zero, loss gradients grow some 500-fold.
RADIUS_FLOOR = 0.05
# An edge that ends this close to a ray, as a share of its length, still counts as crossing it.
END_TOLERANCE = 1e-9


def check_num_rays(num_rays: int) -> None:
    """Refuse a ray count that makes no polygon."""
    if not isinstance(num_rays, int | np.integer) or num_rays < 3:
        raise ValueError(f'num_rays must be a whole number of at least 3, got {num_rays!r}')


def ray_directions(num_rays: int) -> np.ndarray:
    """Unit vectors (N, 2). Those along an axis are exact, where cos(π/2) would not be."""
    check_num_rays(num_rays)
    angles = 2 * np.pi * np.arange(num_rays) / num_rays
    directions = np.stack([np.cos(angles), np.sin(angles)], 1)
    return np.where(np.abs(directions) < 1e-12, 0, directions)


@lru_cache
def device_directions(num_rays: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    """`ray_directions` as a tensor, copied to each device once."""
    with torch.inference_mode(False):  # Autograd could not use a cached inference tensor.
        return torch.from_numpy(ray_directions(num_rays)).to(device, dtype)


def star_to_polygon(stars: Array) -> Array:
    """The ray tips (..., N, 2) of stars (..., 2 + N), as a tensor or an array like the input."""
    if not isinstance(stars, Tensor):
        array = np.asarray(stars)
        return array[..., None, :2] + array[..., 2:, None] * ray_directions(array.shape[-1] - 2)
    dtype = torch.promote_types(stars.dtype, torch.float32)
    x, y = device_directions(int(stars.shape[-1]) - 2, dtype, stars.device).unbind(1)
    radii = stars[..., 2:]
    return torch.stack([stars[..., :1] + radii * x, stars[..., 1:2] + radii * y], -1)


@kernel
def _farthest_crossings(
    edges: np.ndarray, owner: np.ndarray, centres: np.ndarray, directions: np.ndarray
) -> np.ndarray:
    radii = np.zeros((len(centres), len(directions)))
    for e in range(len(edges)):
        i = owner[e]
        x, y = edges[e, 0] - centres[i, 0], edges[e, 1] - centres[i, 1]
        dx, dy = edges[e, 2] - edges[e, 0], edges[e, 3] - edges[e, 1]
        for k in range(len(directions)):
            ux, uy = directions[k, 0], directions[k, 1]
            # A parallel edge gives inf or NaN and fails the test; its neighbours mark its ends.
            t = (x * uy - y * ux) / (ux * dy - uy * dx)
            if -END_TOLERANCE <= t <= 1 + END_TOLERANCE:
                radii[i, k] = max(radii[i, k], (x + t * dx) * ux + (y + t * dy) * uy)
    return radii


def outlines_to_stars(outlines: np.ndarray, num_rays: int = 24) -> np.ndarray:
    """Stars (n, 2 + N) of valid outlines that have some area. See `outline_to_star`."""
    areas = shapely.area(outlines)
    if not (areas > 0).all():
        raise ValueError('an outline without area has no star')
    centres = shapely.get_coordinates(shapely.centroid(outlines))
    radii = _farthest_crossings(*outline_edges(outlines), centres, ray_directions(num_rays))
    stars = np.hstack([centres, np.maximum(radii, RADIUS_FLOOR * np.sqrt(areas)[:, None])])
    for i in np.flatnonzero(~radii.any(1) & (shapely.get_num_geometries(outlines) > 1)):
        parts = shapely.get_parts(outlines[i])  # Every ray passed between the parts.
        stars[i] = outlines_to_stars(parts[[shapely.area(parts).argmax()]], num_rays)[0]
    return stars


def outline_to_star(outline: Geometry, num_rays: int = 24) -> np.ndarray:
    """The star (2 + N,) of a Shapely geometry: its area centroid and each ray's farthest crossing.

    Raises:
        ValueError: if the geometry encloses no area.
    """
    return outlines_to_stars(repair([outline]), num_rays)[0]
