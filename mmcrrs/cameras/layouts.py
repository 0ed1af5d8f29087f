"""The views that each mode adds to the whole frame. `side` is the model's longer input side."""

import math
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import shapely

from .image_circle import Circle, seen_region
from .lens import Lens
from .pose import Pose, looking
from .views import CylinderView, FlatView, Size, View

MODES = ('whole', 'tiles', 'ceiling', 'upright')
# The rest are in model sides. A turned or curved view is smaller than a whole input, as only its
# middle stands upright.
OVERLAP = 0.2
SQUARE = 0.7
STRIP = (0.7, 0.6)
# Around the middle of a ceiling frame, in diameters: each ring's distance and its squares' side.
RINGS = ((0.2, 0.55), (0.365, 0.28), (0.565, 0.28), (0.765, 0.28))
# The model sides a radian of the cylinders for far objects, and of those for near ones.
FINE, COARSE = 0.625, 0.235
# From this pitch on, a camera also gets views of the ground below it.
STEEP = np.radians(40) - 1e-9
# A view with less than this share of it on the picture is left out.
MIN_SEEN = 0.15


def _pixels(length: float) -> int:
    """Networks take multiples of 32."""
    return 32 * max(1, math.ceil(length / 32 - 1e-9))


def _seen(views: Iterator[View], region: shapely.Polygon) -> list[View]:
    grid = (np.indices((8, 8)).reshape(2, -1).T + 0.5) / 8
    return [
        view
        for view in views
        if shapely.contains_xy(region, view.to_frame(grid * view.size)).mean() >= MIN_SEEN
    ]


@lru_cache(maxsize=4)
def tiles(size: Size, side: int) -> list[View]:
    """A grid at the frame's own resolution, but at two to three times the whole view's.

    A panorama is never shrunk below one row of full tiles, however little of it the whole view has.
    """
    whole = side / max(size)
    zoom = float(np.clip(1, 2 * whole, max(3 * whole, side / min(size))))
    overlap = OVERLAP * side
    lengths, middles = [], []
    for length in np.multiply(size, zoom):
        count = max(1, math.ceil((length - overlap) / (side - overlap)))
        lengths.append(own := _pixels((length - overlap) / count + overlap))
        middles.append((np.linspace(0, length - own, count) + own / 2) / zoom)
    return [
        FlatView((lengths[0], lengths[1]), zoom, (x, y)) for y in middles[1] for x in middles[0]
    ]


@lru_cache(maxsize=4)
def ceiling(circle: Circle, region: shapely.Polygon, side: int) -> list[View]:
    """Squares whose tops point away from the circle's centre, as the heads of people do."""
    pixels, diameter = _pixels(SQUARE * side), 2 * circle.radius
    farthest = np.hypot(*(shapely.get_coordinates(region) - circle[:2]).T).max() / diameter

    def ring(distance: float, length: float) -> Iterator[View]:
        count = 8 * math.ceil(2 * distance / length - 0.7)
        for turn in np.arange(count) * 2 * np.pi / count:
            x, y = circle[:2] + distance * diameter * np.array([np.sin(turn), -np.cos(turn)])
            yield FlatView((pixels, pixels), pixels / (length * diameter), (x, y), turn)

    rings = [ring(*layout) for layout in RINGS if layout[0] - 0.05 < farthest]
    return [view for views in rings for view in _seen(views, region)]


@lru_cache(maxsize=8)  # A vehicle has several cameras, and their frames come in turn.
def upright(lens: Lens, pose: Pose, side: int) -> list[View]:
    """Cylinders along the horizon, and for a steep camera also tilted towards the ground."""
    size = _pixels(STRIP[0] * side), _pixels(STRIP[1] * side)
    native = 100 * float(np.linalg.norm(lens.project([0.01, 0, 1]) - lens.center))
    fine = min(FINE * side, 2 * native)

    def ring(focal: float, pitch: float, horizon: float) -> Iterator[View]:
        """Rings that look down get by with fewer views, as the meridians draw together."""
        step = (size[0] - OVERLAP * side) / focal / np.cos(pitch)
        count = max(math.ceil(2 * np.pi / step), 8 * (pitch > 0))
        for turn in (np.arange(count) + 0.5) * 2 * np.pi / count:
            axes = pose.axes.T @ looking(pose.heading + turn, pitch)
            if shapely.contains_xy(region, *lens.project(axes[:, 2])) or pose.pitch >= STEEP:
                yield CylinderView(size, focal / native, lens, axes, focal, horizon)

    region = seen_region((lens.width, lens.height), None, lens)
    rings = [ring(fine, 0, 0.4), ring(min(COARSE * side, native), 0, 0.4)]
    if pose.pitch >= STEEP:
        rings += [ring(fine, np.radians(35), 0.5), ring(0.7 * fine, np.radians(65), 0.5)]
    return [view for views in rings for view in _seen(views, region)]
