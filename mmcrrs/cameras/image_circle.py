"""The part of a frame that the lens lights."""

from typing import NamedTuple

import cv2
import numpy as np
import shapely

from .lens import Lens, lens_reach

# The circle is sought in a copy with this longer side. The other lengths are in its pixels.
_SIDE = 256
# How bright a rim may be. Flare, or a raised black level, needs one of the later ones.
_DARK = (12, 28, 45, 70)
_TOLERANCE = 1.0
_TRIALS = 400
# It takes this much of an edge to believe in a circle, and so little light outside it.
_MIN_EDGE = 100
_MAX_LIT_OUTSIDE = 0.03
# Across a rim's edge, the light falls by at least this factor. A vignette fades more slowly.
_MIN_CONTRAST = 2.0


class Circle(NamedTuple):
    """In the frame's pixels."""

    x: float
    y: float
    radius: float


def _fit(points: np.ndarray) -> np.ndarray:
    """The x, y and radius (..., 3) of the circles that best fit these points (..., n, 2)."""
    terms = np.concatenate([2 * points, np.ones_like(points[..., :1])], -1)
    x, y, rest = np.moveaxis(np.linalg.pinv(terms) @ (points**2).sum(-1, keepdims=True), -2, 0)
    return np.concatenate([x, y, np.sqrt(np.abs(rest + x * x + y * y))], -1)


def _beyond(points: np.ndarray, circles: np.ndarray) -> np.ndarray:
    """How far (..., n) outside each circle (..., 3) the points (n, 2) lie."""
    return np.linalg.norm(points - circles[..., None, :2], axis=-1) - circles[..., 2:]


def _rim(grey: np.ndarray, dark: int) -> np.ndarray | None:
    """The x, y and radius of the circle outside which a small picture is no brighter than this."""
    size = np.array(grey.shape[::-1])
    # Opening removes the text that cameras print on the rim.
    lit = cv2.morphologyEx((grey > dark).view(np.uint8), cv2.MORPH_OPEN, np.ones((5, 5)))
    contours, _ = cv2.findContours(lit, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    edge = np.concatenate([np.zeros((0, 1, 2)), *contours])[:, 0] + 0.5
    edge = edge[((edge > 1) & (edge < size - 1)).all(1)]
    if len(edge) < _MIN_EDGE:
        return None
    circles = _fit(edge[np.random.default_rng(0).integers(len(edge), size=(_TRIALS, 3))])
    circles = circles[(circles[:, 2] > 0.25 * size.min()) & (circles[:, 2] < 0.75 * _SIDE)]
    support = np.abs(_beyond(edge, circles)) < _TOLERANCE
    if not len(circles) or support.sum(1).max() < _MIN_EDGE:
        return None
    circle = _fit(edge[support[support.sum(1).argmax()]])
    beyond = _beyond(np.indices(lit.shape)[::-1].reshape(2, -1).T + 0.5, circle).reshape(lit.shape)
    inner, outer = (grey[np.abs(beyond - middle) < 1] for middle in (-3, 3))
    if not (len(inner) and len(outer)) or np.median(inner) < _MIN_CONTRAST * np.median(outer):
        return None
    return circle if lit[beyond > 2].mean() <= _MAX_LIT_OUTSIDE else None


def find_circle(frame: np.ndarray) -> Circle | None:
    """The edge of a frame's dark rim, if it has one. It may be off-centre, or mostly cropped."""
    zoom = _SIDE / max(frame.shape[:2])
    size = np.ceil(np.multiply(frame.shape[1::-1], zoom)).astype(int)
    grey = cv2.resize(frame, size.tolist(), interpolation=cv2.INTER_AREA).max(2)
    for dark in _DARK:
        if (circle := _rim(grey, dark)) is not None:
            x, y = circle[:2] * frame.shape[1::-1] / size
            return Circle(float(x), float(y), float(circle[2] / zoom))
    return None


def seen_region(size: tuple[int, int], circle: Circle | None, lens: Lens | None) -> shapely.Polygon:
    """The convex part of a frame that is inside its circle, and that its lens's rays reach."""
    region = shapely.box(0, 0, *size)
    if circle:
        region &= shapely.Point(circle[:2]).buffer(circle.radius, quad_segs=64)
    if lens:
        bearings, reach = np.linspace(0, 2 * np.pi, 256, endpoint=False), lens_reach(lens)
        rays = np.stack([np.cos(bearings), np.sin(bearings), np.full(256, 1 / np.tan(reach))], 1)
        region &= shapely.Polygon(lens.project(rays))
    shapely.prepare(region)
    return region
