"""The views that each mode adds to the whole frame. `side` is the model's longer input side."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import TypeVar

import numpy as np
import shapely

from .attitude import AHEAD, Attitude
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
V = TypeVar('V', bound=View)


def _pixels(length: float) -> int:
    """Networks take multiples of 32."""
    return 32 * max(1, math.ceil(length / 32 - 1e-9))


def showing(views: Iterable[V], region: shapely.Geometry) -> list[V]:
    """Those that show enough of a region."""
    grid = (np.indices((8, 8)).reshape(2, -1).T + 0.5) / 8
    return [
        view
        for view in views
        if shapely.contains_xy(region, view.to_frame(grid * view.size)).mean() >= MIN_SEEN
    ]


@lru_cache(maxsize=4)
def tiles(size: Size, side: int, attitude: Attitude = AHEAD) -> list[View]:
    """A grid at the frame's own resolution, but at two to three times the whole view's.

    A panorama is never shrunk below one row of full tiles, however little of it the whole view has.
    """
    whole = side / max(size)
    zoom = float(np.clip(1, 2 * whole, max(3 * whole, side / min(size))))
    overlap = OVERLAP * side
    lengths, middles = [], []
    for length in np.multiply(size[::-1] if attitude.roll % 180 else size, zoom):
        count = max(1, math.ceil((length - overlap) / (side - overlap)))
        lengths.append(own := _pixels((length - overlap) / count + overlap))
        middles.append((np.linspace(0, length - own, count) + own / 2) / zoom)
    centres = attitude.to_frame(np.stack(np.meshgrid(*middles), -1), size).reshape(-1, 2)
    turn = -math.radians(attitude.roll)
    return [FlatView((lengths[0], lengths[1]), zoom, (x, y), turn) for x, y in centres]


@lru_cache(maxsize=4)
def ceiling(circle: Circle, region: shapely.Polygon, side: int) -> list[FlatView]:
    """Squares whose tops point away from the circle's centre, as the heads of people do."""
    pixels, diameter = _pixels(SQUARE * side), 2 * circle.radius
    farthest = np.hypot(*(shapely.get_coordinates(region) - circle[:2]).T).max() / diameter

    def ring(distance: float, length: float) -> Iterator[FlatView]:
        count = 8 * math.ceil(2 * distance / length - 0.7)
        for turn in np.arange(count) * 2 * np.pi / count:
            x, y = circle[:2] + distance * diameter * np.array([np.sin(turn), -np.cos(turn)])
            yield FlatView((pixels, pixels), pixels / (length * diameter), (x, y), turn)

    rings = [ring(*layout) for layout in RINGS if layout[0] - 0.05 < farthest]
    return [view for views in rings for view in showing(views, region)]


def tilted(squares: Sequence[FlatView], attitude: Attitude, lens: Lens) -> list[View]:
    """The squares of `ceiling`, each turned so that its top points up for this attitude."""
    turns = attitude.up(np.array([view.centre for view in squares]).reshape(-1, 2), lens)
    return [replace(view, turn=turn) for view, turn in zip(squares, turns, strict=True)]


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
    return [view for views in rings for view in showing(views, region)]
