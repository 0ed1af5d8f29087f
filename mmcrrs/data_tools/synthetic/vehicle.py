"""The car that carries four cameras, as each of them sees it."""

from functools import cache

import cv2
import numpy as np
import scipy
import shapely

from .camera import LENS, Camera, aimed

# Where WoodScape's cameras are: metres to the right, forward and up, then heading and pitch.
_MOUNTS = dict(
    FV=((0, 3.75, 0.68), 0, 23),
    RV=((-0.05, -1.07, 0.91), 180, 40),
    MVL=((-0.96, 1.94, 0.96), -90, 62),
    MVR=((0.96, 1.94, 0.96), 90, 62),
)
# Two convex parts, by the corners of their right halves.
_HULL = (
    *((0.84, y, z) for y in (-0.55, 3.1) for z in (0.25, 0.85)),
    (0.865, 1.3, 0.6),
    *((0.6, y, z) for y, z in ((-1.15, 0.3), (-1.15, 0.55), (-0.98, 0.9))),
    *((0.55, y, z) for y, z in ((3.8, 0.25), (3.82, 0.45), (3.65, 0.7))),
    (0.8, 2.2, 0.92),
)
_CABIN = ((0.8, -0.6, 0.85), (0.8, 2.2, 0.85), (0.6, -0.1, 1.45), (0.6, 1.5, 1.45))
FOOTPRINT = shapely.box(-0.87, -1.15, 0.87, 3.82)
_CELL = 2


@cache
def vehicle_camera(name: str) -> Camera:
    """One of the four."""
    position, heading, pitch = _MOUNTS[name]
    return aimed(name, np.array(position, float), np.radians(heading), np.radians(pitch))


def _reach(
    corners: tuple[tuple[float, ...], ...], start: np.ndarray, rays: np.ndarray
) -> np.ndarray:
    """How far each ray goes to a convex part, or infinity."""
    planes = scipy.spatial.ConvexHull([*corners, *np.multiply(corners, (-1, 1, 1))]).equations
    near, far = np.zeros(rays.shape[:2]), np.full(rays.shape[:2], np.inf)
    for *normal, offset in planes:
        slope = rays @ normal
        step = -(start @ normal + offset) / np.where(slope, slope, 1e-12)
        near, far = (
            np.where(slope < 0, near.clip(step), near),
            np.where(slope < 0, far, far.clip(None, step)),
        )
    return np.where(near < far, near, np.inf)


@cache
def body_parts(name: str) -> list[tuple[str, shapely.Geometry]]:
    """The name of each colour, and where in a camera's image it goes. The first is the whole."""
    camera = vehicle_camera(name)
    cells = np.meshgrid(
        *(np.arange(0, side, _CELL) + _CELL / 2 for side in (LENS.width, LENS.height))
    )
    rays = LENS.unproject(np.stack(cells, -1)) @ camera.axes.T
    reach = np.minimum(*(_reach(part, camera.position, rays) for part in (_HULL, _CABIN)))
    hit = np.isfinite(reach)
    _, y, z = np.moveaxis(camera.position + rays * np.where(hit, reach, 0)[..., None], -1, 0)
    wheels = np.minimum(np.hypot(y, z - 0.32), np.hypot(y - 2.7, z - 0.32))
    seams = np.abs(y[..., None] - (2.15, 1.0, 0.1)).min(-1)
    masks = [
        ('main', hit),
        ('shade', (z < 0.45) | (seams < 0.006)),
        ('glass', (z > 0.9) & (z < 1.38) & (seams > 0.05)),
        ('metal', (abs(z - 0.77) < 0.025) & (abs(y - 1.25) < 0.11)),
        ('tyre', wheels < 0.36),
        ('metal', wheels < 0.2),
    ]
    return [(color, _traced(mask & hit)) for color, mask in masks]


def _traced(mask: np.ndarray) -> shapely.Geometry:
    contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    parts = [shapely.Polygon((own[:, 0] + 0.5) * _CELL) for own in contours if len(own) > 2]
    return shapely.union_all([shapely.Polygon(), *shapely.buffer(parts, _CELL / 2)]).simplify(1)
