"""Polygon IoU against Shapely."""

import numpy as np
import shapely
import torch

from mmcrrs.geometry import polygon_iou, star_to_polygon

from .shapes import HEIGHT, WIDTH, perturbed, random_stars
from .timing import Contest


def iou_contest(device: str, backward: bool, pairs: int = 10_000) -> Contest:
    """Overlapping 24-gons in float64. Shapely's polygons are built outside the timing."""
    rng = np.random.default_rng(0)
    stars = random_stars(rng, pairs, (WIDTH, HEIGHT))
    rings = star_to_polygon(stars), star_to_polygon(perturbed(rng, stars, 0.15))
    (a, b), (p, q) = (torch.tensor(r, device=device) for r in rings), map(shapely.polygons, rings)
    a.requires_grad_(backward)

    def ours() -> np.ndarray:
        iou = polygon_iou(a, b, aligned=True)
        if backward:
            torch.autograd.grad(iou.sum(), a)
        return iou.detach().cpu().numpy()

    def peer() -> np.ndarray:
        shared = shapely.area(shapely.intersection(p, q))
        return shared / (shapely.area(p) + shapely.area(q) - shared)

    return Contest(ours, peer, pairs, 7)
