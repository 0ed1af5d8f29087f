"""A map of where objects touch the ground, with the vehicle's x up and its y to the left."""

from collections.abc import Sequence

import cv2
import numpy as np

from ..cameras.pose import Pose
from .drawing import Colour, draw_polygons

# In metres from the camera. The map ends a little past the last.
RINGS = (2, 5, 10, 15)
GROUND, LINE = (32, 34, 38), (125, 130, 138)
_DOT = np.array([[np.cos(angle), np.sin(angle)] for angle in np.arange(12) * np.pi / 6])


def draw_from_above(
    contacts: np.ndarray, names: Sequence[str], colours: Sequence[Colour], pose: Pose, side: int
) -> np.ndarray:
    """An RGB square around the camera, with a dot and a distance for each contact (n, 2) on it."""
    metre, middle = side / (2.1 * RINGS[-1]), side // 2
    picture = np.full((side, side, 3), GROUND, np.uint8)
    for ring in RINGS:
        radius = round(ring * metre)
        cv2.circle(picture, (middle, middle), radius, LINE, 1, cv2.LINE_AA)
        place = (middle + 4, middle + radius - 4)
        cv2.putText(picture, f'{ring} m', place, 0, side / 2000, LINE, 1, cv2.LINE_AA)
    tip = middle - 1.5 * metre * np.array([np.sin(pose.heading), np.cos(pose.heading)])
    cv2.arrowedLine(
        picture, (middle, middle), tip.astype(int).tolist(), (255,) * 3, 2, tipLength=0.3
    )
    offsets = contacts - pose.translation[:2]
    shown = np.flatnonzero((np.abs(offsets) * metre < middle).all(1)).tolist()
    return draw_polygons(
        picture,
        [[middle - offsets[i, ::-1] * metre + _DOT * side / 150] for i in shown],
        [colours[i] for i in shown],
        [f'{names[i]} {np.hypot(*offsets[i]):.1f}m' for i in shown],
    )
