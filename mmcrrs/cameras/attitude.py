"""Which way is up in the picture of a camera that has no pose."""

from typing import NamedTuple

import numpy as np

from .image_circle import Circle
from .lens import Lens, PolynomialLens

# The degrees that a lens of which nothing is known is taken to span.
USUAL_FOV = 190


def lens_from_circle(size: tuple[int, int], circle: Circle | None, fov: float) -> Lens:
    """An equidistant lens that spans `fov` degrees across the circle, or else the longer side."""
    x, y, radius = circle or (size[0] / 2, size[1] / 2, max(size) / 2)
    focal = radius / np.radians(fov / 2)
    return PolynomialLens(*size, (focal,), x - size[0] / 2, y - size[1] / 2)


def downwards(points: np.ndarray, lens: Lens, down: np.ndarray) -> np.ndarray:
    """Which way (n, 2) things fall at these points, given `down` in the camera's coordinates."""
    rays = lens.unproject(points)
    return lens.project(rays + 1e-3 * down) - lens.project(rays)


class Attitude(NamedTuple):
    """A rough pitch and roll in degrees, as in `Pose.stated`. The roll is a multiple of 90."""

    pitch: int = 0
    roll: int = 0

    def down(self, points: np.ndarray, lens: Lens) -> np.ndarray:
        """As `downwards`. A level camera may have an ordinary lens, so its verticals stay so."""
        pitch, roll = np.radians(self)
        sideways = np.array([np.sin(roll), np.cos(roll)])
        if not self.pitch:
            return np.broadcast_to(sideways, points.shape)
        return downwards(points, lens, np.append(sideways * np.cos(pitch), np.sin(pitch)))

    def up(self, points: np.ndarray, lens: Lens) -> np.ndarray:
        """The radians (n,) by which up is clockwise of the picture's top."""
        x, y = self.down(points, lens).T
        return np.arctan2(-x, y)

    def stand_up(self, image: np.ndarray) -> np.ndarray:
        """A frame with its roll undone."""
        return np.ascontiguousarray(np.rot90(image, -self.roll // 90))

    def to_frame(self, points: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """Map points (..., 2) of `stand_up`'s picture to the frame, which has this size."""
        x, y = np.moveaxis(points, -1, 0)
        width, height = size
        places = (x, y), (y, height - x), (width - x, height - y), (width - y, x)
        return np.stack(places[self.roll // 90], -1)

    def __str__(self) -> str:
        way = {0: 'looks ahead', 90: 'looks down'}.get(self.pitch, 'is tilted down')
        turn = {0: '', 180: ', upside down'}.get(self.roll, ', on its side')
        return way + turn


AHEAD, DOWN = Attitude(), Attitude(90)
ATTITUDES = (*(Attitude(pitch, roll) for pitch in (0, 55) for roll in (0, 90, 180, 270)), DOWN)
