"""A map of where objects touch the ground, with the vehicle's x up and its y to the left."""

from collections.abc import Sequence

import cv2
import numpy as np

from ..cameras.ellipses import rings
from ..cameras.pose import Pose
from .drawing import Colour, draw_polygons

# The metres from its middle that a map may reach. It ends a little past its last ring.
REACHES, RINGS = (3, 6, 9, 15, 30, 60, 150, 300), 3
# A place does not widen the map if it is uncertain by more than this share of its distance.
VAGUE = 0.75
GROUND, LINE, CAMERA = (32, 34, 38), (125, 130, 138), (255, 255, 255)


def _middle(poses: Sequence[Pose]) -> np.ndarray:
    return np.mean([pose.translation[:2] for pose in poses], 0)


def fitting_reach(contacts: np.ndarray, ellipses: np.ndarray, poses: Sequence[Pose]) -> float:
    """The least of `REACHES` that holds the cameras, the ground below them, and the contacts."""
    middle, cameras = _middle(poses), np.array([pose.translation for pose in poses])
    distances = np.hypot(*(contacts - middle).T)
    around = np.hypot(*(cameras[:, :2] - middle).T) + cameras[:, 2]
    needed = distances[ellipses[:, 0] < VAGUE * distances].max(initial=around.max())
    return next((reach for reach in REACHES if reach >= needed), REACHES[-1])


def draw_from_above(
    contacts: np.ndarray,
    ellipses: np.ndarray,
    names: Sequence[str],
    colours: Sequence[Colour],
    poses: Sequence[Pose],
    side: int,
    reach: float,
    lines: Sequence[np.ndarray] = (),
) -> np.ndarray:
    """An RGB square around the cameras. Each contact (n, 2) has a dot, an ellipse and a distance.

    `lines` (m, 2) are drawn on the ground too.
    """
    metre, centre, middle = side / (2.1 * reach), _middle(poses), side // 2
    picture = np.full((side, side, 3), GROUND, np.uint8)

    def pixels(places: np.ndarray) -> np.ndarray:
        return middle - (places - centre)[..., ::-1] * metre

    def draw(line: np.ndarray, colour: Colour, closed: bool = False) -> None:
        points = pixels(line).round().clip(-1e6, 1e6).astype(np.int32, order='C')
        cv2.polylines(picture, [points], closed, colour, 1, cv2.LINE_AA)

    for ring in np.arange(1, RINGS + 1) * reach / RINGS:
        radius = round(ring * metre)
        cv2.circle(picture, (middle, middle), radius, LINE, 1, cv2.LINE_AA)
        place = (middle + 4, middle + radius - 4)
        cv2.putText(picture, f'{ring:g} m', place, 0, side / 2000, LINE, 1, cv2.LINE_AA)
    for pose in poses:
        start = pixels(np.array(pose.translation[:2]))
        tip = start - side / 25 * np.array([np.sin(pose.heading), np.cos(pose.heading)])
        tail, head = np.array([start, tip], int).tolist()
        cv2.arrowedLine(picture, tail, head, CAMERA, 2, tipLength=0.3)
    for line in lines:
        draw(line, CAMERA)
    shown = np.flatnonzero((np.abs(contacts - centre) * metre < middle).all(1)).tolist()
    for i, outline in zip(shown, rings(contacts[shown], ellipses[shown], 48), strict=True):
        draw(outline, colours[i], closed=True)
    dots = rings(pixels(contacts[shown]), np.array([[side / 150, side / 150, 0]]), 12)
    return draw_polygons(
        picture,
        [[dot] for dot in dots],
        [colours[i] for i in shown],
        [f'{names[i]} {np.hypot(*(contacts[i] - centre)):.1f}m' for i in shown],
    )
