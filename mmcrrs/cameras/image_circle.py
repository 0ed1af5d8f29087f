"""The part of a frame that the lens lights.

Darkness alone does not make a rim: a second lens, or the room around a beam of light, can be darker
than flare. A rim also shows nothing: along a circle about its centre, its light changes slowly.
"""

from functools import lru_cache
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
# It takes this much of an edge to believe in a circle.
_MIN_EDGE = 100
# Across a rim's edge, the light falls by at least this factor. A vignette fades more slowly.
_MIN_CONTRAST = 2.0
# The rim starts this far outside the circle, as an edge is never quite sharp or round.
_MARGIN = 4
# Flare may light this share of a rim.
_MAX_FLARE = 0.25
# A pixel shows detail if it differs from the mean of the two that lie this far to either side,
_SPAN = 3
# by more than noise and flare explain. Noise is this many times the usual difference, within these
# grey levels. Flare is this share of the pixel's own level.
_GRAIN, _NOISE, _RIPPLE = 4, (2, 6), 0.08
# One small object has more such pixels than a rim may.
_MAX_DETAILS = 24
# What a camera prints is thinner than the brush, and brighter than the rim by this much.
_BRUSH, _INK = np.ones((5, 5), np.uint8), 80
# Within this share of the frame from its top or bottom, it may be this faint, or solid and this
# much brighter than the rim.
_BANNER, _FAINT_INK, _SOLID = 0.1, 16, 50


class Circle(NamedTuple):
    """In the frame's pixels."""

    x: float
    y: float
    radius: float


class _Sketch(NamedTuple):
    """A small grey copy of a frame, and the same without the thin strokes of text."""

    grey: np.ndarray
    plain: np.ndarray
    #: Its pixels to one of the frame's, for a circle's x, y and radius.
    zoom: np.ndarray


def _sketch(frame: np.ndarray) -> _Sketch:
    size = np.array(frame.shape[1::-1])
    small = -(-size * _SIDE // size.max())
    # Sixteen samples a pixel quieten noise, in a tenth of the time that reading all would take.
    double = cv2.resize(frame, (2 * small).tolist())
    colours = cv2.resize(double, small.tolist(), interpolation=cv2.INTER_AREA)
    first, second, third = cv2.split(colours)
    grey = cv2.max(cv2.max(first, second), third)
    zoom = np.append(small / size, _SIDE / size.max())
    return _Sketch(grey, cv2.morphologyEx(grey, cv2.MORPH_OPEN, _BRUSH), zoom)


def _offsets(shape: tuple[int, ...], x: float, y: float) -> tuple[np.ndarray, np.ndarray]:
    """From a point to the centres of the columns (w,) and of the rows (h, 1)."""
    return np.arange(shape[1]) + 0.5 - x, np.arange(shape[0])[:, None] + 0.5 - y


@lru_cache(maxsize=16)  # The frames of several cameras can come in turn.
def _rim_pixels(shape: tuple[int, int], x: float, y: float, radius: float) -> np.ndarray:
    """The flat indices (3, n) of the rim's pixels, and of their two neighbours along the circle."""
    across, down = _offsets(shape, x, y)
    distance = np.sqrt(across**2 + down**2)
    rows, columns = np.nonzero(distance > radius + _MARGIN)
    along = np.stack([across[columns], -down[rows, 0]]) * _SPAN / distance[rows, columns]
    step, place = np.rint(along).astype(int), np.stack([rows, columns])
    step *= ((place >= abs(step)) & (place + abs(step) < np.reshape(shape, (2, 1)))).all(0)
    return rows * shape[1] + columns + np.outer([0, -1, 1], step[0] * shape[1] + step[1])


def _printed(sketch: _Sketch, level: float) -> np.ndarray:
    """Which pixels are near a time stamp, a name or a logo, on a rim of this grey level."""
    grey, plain, _ = sketch
    rows = np.arange(len(grey))[:, None] + 0.5
    banner = np.minimum(rows, len(grey) - rows) < _BANNER * len(grey)
    solid = plain > min(int(level) + _SOLID, 255)
    ink = (grey - plain > np.where(banner, _FAINT_INK, _INK).astype(np.uint8)) | solid & banner
    near = cv2.dilate(ink.view(np.uint8), np.ones((2 * _SPAN + 7,) * 2, np.uint8)).view(bool)
    return near & (banner | ~solid)


def _is_rim(sketch: _Sketch, circle: np.ndarray) -> bool:
    """Whether all outside a circle, in the sketch's pixels, is dark and shows nothing but print."""
    pixels = _rim_pixels(sketch.grey.shape, *circle)
    own, before, after = cv2.blur(sketch.grey, (3, 3)).take(pixels).astype(np.float32)
    if np.count_nonzero(own > _DARK[-1]) > _MAX_FLARE * len(own):
        return False
    change = abs(own - (before + after) / 2)
    noise = np.clip(_GRAIN * np.median(change[::16]), *_NOISE) if len(own) else 0
    details = pixels[0, change > noise + _RIPPLE * own]
    if len(details) <= _MAX_DETAILS:
        return True
    return bool(np.count_nonzero(~_printed(sketch, own.mean()).take(details)) <= _MAX_DETAILS)


def _fit(points: np.ndarray) -> np.ndarray:
    """The x, y and radius (..., 3) of the circles that best fit these points (..., n, 2).

    Points on a line give no finite circle.
    """
    middle = points.mean(-2)
    u, v = np.moveaxis(points - middle[..., None, :], -1, 0)
    square = u * u + v * v
    uu, uv, vv, us, vs = np.mean([u * u, u * v, v * v, u * square, v * square], -1)
    with np.errstate(all='ignore'):
        x, y = np.array([us * vv - vs * uv, vs * uu - us * uv]) / (2 * (uu * vv - uv * uv))
    return np.stack([middle[..., 0] + x, middle[..., 1] + y, np.sqrt(x * x + y * y + uu + vv)], -1)


def _near(points: np.ndarray, circles: np.ndarray) -> np.ndarray:
    """Which of the points (n, 2) lie on each circle (..., 3), as (..., n)."""
    x, y, radius = np.moveaxis(circles[..., None].astype(np.float32), -2, 0)
    across, down = points.T.astype(np.float32)
    return abs(np.sqrt((across - x) ** 2 + (down - y) ** 2) - radius) < _TOLERANCE


def _round_edge(sketch: _Sketch, dark: int) -> np.ndarray | None:
    """The circle that best follows the edge of what is brighter than this, if light drops there."""
    size, lit = np.array(sketch.grey.shape[::-1]), (sketch.plain > dark).view(np.uint8)
    contours, _ = cv2.findContours(lit, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    edge = np.concatenate([np.zeros((0, 1, 2)), *contours])[:, 0] + 0.5
    edge = edge[((edge > 1) & (edge < size - 1)).all(1)]
    if len(edge) < _MIN_EDGE:
        return None
    circles = _fit(edge[np.random.default_rng(0).integers(len(edge), size=(_TRIALS, 3))])
    circles = circles[(circles[:, 2] > 0.25 * size.min()) & (circles[:, 2] < 0.75 * _SIDE)]
    if not len(circles):
        return None
    support = _near(edge, circles[_near(edge[::4], circles).sum(1).argmax()])
    if support.sum() < _MIN_EDGE or not np.isfinite(circle := _fit(edge[support])).all():
        return None
    across, down = _offsets(lit.shape, *circle[:2])
    beyond = np.sqrt(across**2 + down**2) - circle[2]
    inner, outer = (sketch.grey[abs(beyond - middle) < 1] for middle in (-3, 3))
    if not (len(inner) and len(outer)) or np.median(inner) < _MIN_CONTRAST * np.median(outer):
        return None
    return circle


def find_circle(image: np.ndarray) -> Circle | None:
    """The edge of a frame's dark rim, if it has one. It may be off-centre, or mostly cropped.

    A frame that shows a scene outside the circle, such as that of a second lens, has none.
    """
    sketch = _sketch(image)
    corner = sketch.plain[[0, 0, -1, -1], [0, -1, 0, -1]].min()  # Every rim holds a corner.
    for dark in _DARK:
        circle = _round_edge(sketch, dark) if corner <= dark else None
        if circle is not None and _is_rim(sketch, circle):
            return Circle(*(circle / sketch.zoom).tolist())
    return None


def still_holds(circle: Circle, image: np.ndarray) -> bool:
    """Whether all that a frame shows outside a circle is rim. It is quicker than finding one."""
    sketch = _sketch(image)
    return _is_rim(sketch, sketch.zoom * circle)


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
