"""Where objects touch the ground, in metres."""

import numpy as np
import shapely

from .lens import Lens
from .pose import Pose

# Nearer to the horizon than this, one pixel moves a point by metres.
MIN_DROP = np.radians(1)
# An object is cut off if what lies this far below its lowest point is out of sight, or hidden.
PROBE = np.radians(0.5)
# A detection hides another only if it has this score, and they share less than this.
HIDING_SCORE, HIDING_SHARE = 0.3, 0.5


def _lowest_rays(rings: np.ndarray, lens: Lens, pose: Pose) -> np.ndarray:
    """The unit ray (n, 3) in vehicle coordinates through each ring that points down the most."""
    steps = np.arange(4)[:, None, None, None] / 4  # Long edges bend.
    points = np.hstack(list(rings + steps * (np.roll(rings, -1, 1) - rings)))
    rays = lens.unproject(points) @ pose.axes.T
    return rays[np.arange(len(rays)), rays[..., 2].argmin(1)]


def _hidden(
    shapes: np.ndarray, scores: np.ndarray, labels: np.ndarray, probes: np.ndarray
) -> np.ndarray:
    """Whether each probe (n, 2) lies in another object. A second guess at the same is none."""
    own, other = shapely.STRtree(shapes).query(shapely.points(probes), 'within')
    own, other = np.stack([own, other])[:, scores[other] >= HIDING_SCORE]
    shared = shapely.area(shapely.intersection(shapes[own], shapes[other]))
    areas = shapely.area(shapes)
    # A rider can lie mostly inside the bicycle's outline.
    whole = np.where(labels[own] == labels[other], areas[own], np.maximum(areas[own], areas[other]))
    return np.isin(np.arange(len(shapes)), own[shared < HIDING_SHARE * whole])


def contact_points(
    polygons: np.ndarray,
    scores: np.ndarray,
    labels: np.ndarray,
    lens: Lens,
    pose: Pose,
    region: shapely.Polygon,
) -> np.ndarray:
    """The x and y (n, 2) of each object's nearest point on the ground, or NaN where it shows none.

    Of all that an object shows, what touches the ground nearest the camera is seen lowest.

    Args:
        polygons: valid rings (n, V, 2) in the frame.
        region: what the lens sees.
    """
    contacts = np.full((len(polygons), 2), np.nan)
    if not len(polygons):
        return contacts
    shapes, rays = shapely.polygons(polygons), _lowest_rays(polygons, lens, pose)
    lower = rays - [0, 0, PROBE] / np.maximum(np.hypot(rays[:, :1], rays[:, 1:2]), 0.1)
    probes = lens.project(lower @ pose.axes)
    shown = shapely.contains_xy(region, probes) & ~_hidden(shapes, scores, labels, probes)
    if pose.pitch + np.pi / 2 > np.pi - lens.max_angle:  # The lens can look straight down.
        below = shapely.contains_xy(shapes, *lens.project(-pose.axes[2]))
        rays[below], shown[below] = (0, 0, -1), True
    shown &= rays[:, 2] < -np.sin(MIN_DROP)
    *place, height = pose.translation
    contacts[shown] = place - height * rays[shown, :2] / rays[shown, 2:]
    return contacts
