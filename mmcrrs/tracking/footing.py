"""The pixel at which an object touches the ground."""

import numpy as np

from ..cameras.attitude import AHEAD, DOWN, USUAL_FOV, downwards, lens_from_circle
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

    Down is towards the point under the camera. A pose says where that is, or else `attitude` does.

    Args:
        looking: 'down' for a camera on the ceiling, or 'ahead' for an upright picture. 'auto' is
            what the views say, or else 'down' if people lean away from the middle.
    """

    def __init__(self, looking: str = 'auto') -> None:
        self._auto = require_choice('looking', looking, LOOKING) == 'auto'
        self.attitude = DOWN if looking == 'down' else AHEAD
        self._votes = 0.0

    def observe(self, result: Result) -> None:
        """Learn from a frame's tracked objects which way the camera looks."""
        if not self._auto or result.frame.camera.pose:
            return
        found = result.detections
        assert found.track_ids is not None
        people = are_people(tuple(found.classes))[found.labels] & (found.track_ids > 0)
        if people.any() and abs(self._votes) < FINAL_VOTES:
            own, (x, y) = moments(found.polygons[people]), _middle(result.frame)
            outwards, upright = np.exp(2j * np.arctan2(own['y'] - y, own['x'] - x)), -1
            self._votes += (own['lean'].conj() * (outwards - upright)).real.sum()
        self.attitude = result.frame.attitude
        if result.mode == 'ceiling' or (self.attitude == AHEAD and self._votes >= ENOUGH_VOTES):
            self.attitude = DOWN

    def _down(self, centres: np.ndarray, frame: Frame) -> tuple[np.ndarray, np.ndarray]:
        """Which way (n, 2) is down from these points, and how far (n,) it goes."""
        (lens, pose), far = frame.camera, np.full(len(centres), np.inf)
        if lens and pose:
            down = -pose.axes[2]
            if np.arccos(down[2].clip(-1, 1)) < lens.max_angle:
                far = np.hypot(*(lens.project(down) - centres).T)
            return downwards(centres, lens, down), far
        if self.attitude == DOWN:
            inwards = _middle(frame) - centres
            return inwards, np.hypot(*inwards.T)
        lens = lens or lens_from_circle(frame.size, None, USUAL_FOV)
        return self.attitude.down(centres, lens), far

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
