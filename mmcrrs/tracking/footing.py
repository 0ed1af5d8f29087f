"""The pixel at which an object touches the ground."""

import numpy as np

from ..errors import require_choice
from ..inference.results import Frame, Result
from .moments import moments
from .people import are_people
from .plan import LOOKING

# A clearly leaning person gives about one vote a frame. The first number of votes makes the camera
# one that looks down, and the second, either way, settles that for good.
ENOUGH_VOTES, FINAL_VOTES = 2, 200


def _middle(frame: Frame) -> np.ndarray:
    lens = frame.camera.lens
    return np.array(lens.center) if lens else np.divide(frame.size, 2)


class Footing:
    """Finds where the objects of one camera stand: from an object's centroid, down to its end.

    Down is towards the point under the camera. A pose says where that is. Without one it is either
    the middle of the picture, or far below the picture.

    Args:
        looking: 'down' for a camera on the ceiling, or 'ahead' for an upright picture. 'auto' is
            'down' with `ceiling` views, or if people lean away from the middle.
    """

    def __init__(self, looking: str = 'auto') -> None:
        self._auto = require_choice('looking', looking, LOOKING) == 'auto'
        self.looks_down = looking == 'down'
        self._votes = 0.0

    def observe(self, result: Result) -> None:
        """Learn from a frame's tracked objects which way the camera looks."""
        if not self._auto or result.frame.camera.pose or abs(self._votes) >= FINAL_VOTES:
            return
        found = result.detections
        assert found.track_ids is not None
        people = are_people(tuple(found.classes))[found.labels] & (found.track_ids > 0)
        if people.any():
            own, (x, y) = moments(found.polygons[people]), _middle(result.frame)
            outwards, upright = np.exp(2j * np.arctan2(own['y'] - y, own['x'] - x)), -1
            self._votes += (own['lean'].conj() * (outwards - upright)).real.sum()
        self.looks_down = result.mode == 'ceiling' or self._votes >= ENOUGH_VOTES

    def _down(self, centres: np.ndarray, frame: Frame) -> tuple[np.ndarray, np.ndarray]:
        """Which way (n, 2) is down from these points, and how far (n,) it goes."""
        (lens, pose), far = frame.camera, np.full(len(centres), np.inf)
        if lens and pose:
            down, rays = -pose.axes[2], lens.unproject(centres)
            if np.arccos(down[2].clip(-1, 1)) < lens.max_angle:
                far = np.hypot(*(lens.project(down) - centres).T)
            return lens.project(rays + 1e-3 * down) - lens.project(rays), far
        if self.looks_down:
            inwards = _middle(frame) - centres
            return inwards, np.hypot(*inwards.T)
        return centres * 0 + (0, 1), far

    def __call__(self, polygons: np.ndarray, frame: Frame) -> tuple[np.ndarray, np.ndarray]:
        """Where (n, 2) polygons (n, V, 2) stand, and their body sizes (n,).

        Their lowest vertex would not do: it jumps from one of a walker's feet to the other.
        """
        if not len(polygons):
            return np.zeros((0, 2)), np.zeros(0)
        own = moments(polygons)
        centres = np.array([own['x'], own['y']]).T
        down, far = self._down(centres, frame)
        down = down / np.maximum(np.hypot(*down.T), 1e-12)[:, None]
        reach = ((polygons - centres[:, None]) @ down[..., None]).max((1, 2), initial=0)
        return centres + np.minimum(reach, far)[:, None] * down, own['size']
