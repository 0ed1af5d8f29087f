"""Where the camera stands in the street, and what it can see.

The world is in metres: x across the street, y along it, z up. Scenes are always composed for
`LENS` at its own size, and scaled only when they are painted and labelled.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
import shapely
from shapely import affinity

from ...cameras.lens import WOODSCAPE_FRONT

LENS = WOODSCAPE_FRONT
#: Each camera's heading in degrees, clockwise from the direction of travel.
HEADINGS = {'FV': 0, 'RV': 180, 'MVL': -90, 'MVR': 90}
#: No light arrives from further off the axis, so the corners of the picture are black.
RIM_ANGLE = np.radians(100)


@dataclass(frozen=True)
class Camera:
    """A pose. The columns of `axes` are the camera's right, down and forward in the world."""

    name: str
    heading: float
    position: np.ndarray
    axes: np.ndarray

    def project(self, points: np.ndarray) -> np.ndarray:
        """Map world points (..., 3) to the image (..., 2)."""
        return LENS.project((points - self.position) @ self.axes)

    def bearing(self, x: float, y: float) -> float:
        """How far a spot on the ground lies to either side of the heading, from 0 to π."""
        turn = np.arctan2(x - self.position[0], y - self.position[1]) - self.heading
        return abs((turn + np.pi) % (2 * np.pi) - np.pi)


def mount_camera(name: str, rng: np.random.Generator) -> Camera:
    """A camera high on a vehicle. It looks down, which bends the horizon."""
    heading = np.radians(HEADINGS[name] + rng.uniform(-15, 15))
    pitch, roll = np.radians(rng.uniform(16, 32)), np.radians(rng.uniform(-11, 11))
    # A side camera keeps to the near kerb, so that there is room in front of it.
    position = np.array([rng.uniform(-1.5, 1.5) - 4 * np.sin(heading), 0, rng.uniform(1.9, 2.6)])
    return aimed(name, position, heading, pitch, roll)


def aimed(name: str, position: np.ndarray, heading: float, pitch: float, roll: float = 0) -> Camera:
    """The angles are in radians."""
    forward = np.cos(pitch) * compass(heading) - [0, 0, np.sin(pitch)]
    level = compass(heading + np.pi / 2)
    right = np.cos(roll) * level + np.sin(roll) * np.cross(forward, level)
    return Camera(name, heading, position, np.stack([right, np.cross(forward, right), forward], 1))


def compass(heading: float) -> np.ndarray:
    """The level unit vector that points along `heading`."""
    return np.array([np.sin(heading), np.cos(heading), 0.0])


@cache
def bonnet() -> shapely.Polygon:
    """The part of the image that the camera's own vehicle fills."""
    return affinity.scale(shapely.Point(LENS.center[0], 1090).buffer(1, 32), 640, 230)


@cache
def lit_area() -> shapely.Polygon:
    """The part of the image that is inside the rim."""
    rim = LENS.project([np.sin(RIM_ANGLE), 0, np.cos(RIM_ANGLE)])[0] - LENS.center[0]
    return shapely.Point(LENS.center).buffer(rim, 32) & shapely.box(0, 0, LENS.width, LENS.height)


@cache
def field_of_view() -> shapely.Polygon:
    """The part of the image that shows the street."""
    view = lit_area() - bonnet()
    shapely.prepare(view)
    return view
