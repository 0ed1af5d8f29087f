"""The CRRS paper's polygon IoU (its Eq. 3), kept as a reference. Use `polygon_iou` for real work.

It counts the pixels inside the N triangles of each star, so it is approximate, has no gradient,
and takes time in proportion to the area.
"""

import numpy as np

from .stars import star_to_polygon


def _inside_star(star: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    tips = star_to_polygon(star)
    inside = np.zeros(np.broadcast_shapes(x.shape, y.shape), bool)
    for tip, next_tip in zip(tips, np.roll(tips, -1, 0), strict=True):
        in_triangle = np.ones_like(inside)
        for (x0, y0), (x1, y1) in ((star[:2], tip), (tip, next_tip), (next_tip, star[:2])):
            in_triangle &= (x1 - x0) * (y - y0) - (y1 - y0) * (x - x0) >= 0
        inside |= in_triangle
    return inside


def pixel_iou(a: np.ndarray, b: np.ndarray) -> float:
    """The IoU of two stars (2 + N,) with positive radii, by counting pixel centres."""
    a, b = np.asarray(a, float), np.asarray(b, float)
    tips = np.concatenate([star_to_polygon(a), star_to_polygon(b)])
    (x1, y1), (x2, y2) = np.floor(tips.min(0)), np.ceil(tips.max(0))
    x, y = np.arange(x1, x2)[None] + 0.5, np.arange(y1, y2)[:, None] + 0.5
    in_a, in_b = _inside_star(a, x, y), _inside_star(b, x, y)
    return float((in_a & in_b).sum() / max((in_a | in_b).sum(), 1))
