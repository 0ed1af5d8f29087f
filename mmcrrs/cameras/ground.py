"""Where objects touch the ground, in metres."""

import numpy as np
import shapely

from .ellipses import SPREAD, covariances, ellipses_of
from .lens import Lens
from .pose import Pose

# Nearer to the horizon than this, one pixel moves a point by metres.
MIN_DROP = np.radians(1)
# An object is cut off if what lies this far below its lowest point is out of sight, or hidden.
PROBE = np.radians(0.5)
# A detection hides another only if it has this score, and they share less than this.
HIDING_SCORE, HIDING_SHARE = 0.3, 0.5
# A cut-off vehicle's wheels are sought if the ground shows under this share of its width, at
# more than the second share of its size from the cut.
UNDERSIDE, MARGIN = 1 / 3, 0.03
# Standard deviations. Of an angle: from the pose and the slope of the ground, and as a share of the
# object's height. In metres: how far its lowest point is from the ground, and any contact's least.
ANGLE_ERROR, OUTLINE_ERROR, FOOT_ERROR, LEAST_ERROR = np.radians(0.5), 0.02, 0.04, 0.08
# Another of its feet or wheels may be the nearest. These are shares of its width.
WIDTH_ERROR, DEPTH_ERROR = 0.25, 0.08


def _outline_rays(rings: np.ndarray, lens: Lens, pose: Pose) -> np.ndarray:
    """Unit rays (n, 4V, 3) in vehicle coordinates, along each ring."""
    steps = np.arange(4)[:, None] / 4  # Long edges bend.
    points = rings[:, :, None] + steps * (np.roll(rings, -1, 1) - rings)[:, :, None]
    return lens.unproject(points.reshape(len(rings), 4 * rings.shape[1], 2)) @ pose.axes.T


def _just_below(rays: np.ndarray, lens: Lens, pose: Pose) -> np.ndarray:
    """The points (n, 2) in the frame that lie `PROBE` below these rays (n, 3)."""
    lower = rays - [0, 0, PROBE] / np.maximum(np.hypot(rays[:, :1], rays[:, 1:2]), 0.1)
    return lens.project(lower @ pose.axes)


def _on_ground(rays: np.ndarray, pose: Pose) -> np.ndarray:
    *place, height = pose.translation
    drops = np.where(rays[:, 2:] < -np.sin(MIN_DROP), rays[:, 2:], np.nan)
    return place - height * rays[:, :2] / drops


def _wheel(
    rays: np.ndarray, shape: shapely.Polygon, lens: Lens, pose: Pose, region: shapely.Geometry
) -> np.ndarray | None:
    """Of a cut-off vehicle's rays (m, 3), the lowest one to a wheel, if any shows.

    Cast onto the ground, all but the wheels falls too far away. So they are the near corners of
    its underside's hull. A corner at which the underside ends is only where it is cut.
    """
    probes = _just_below(rays, lens, pose)
    free = shapely.contains_xy(region, probes) & ~shapely.contains_xy(shape, probes)
    free &= shapely.contains_xy(region, lens.project(rays @ pose.axes))
    free &= rays[:, 2] < -np.sin(MIN_DROP)
    if free.sum() < 3 or np.ptp(bearings := _bearings(rays[free])) < UNDERSIDE * np.ptp(
        _bearings(rays)
    ):
        return None
    places = _on_ground(rays, pose)
    corners = shapely.multipoints(places[free]).convex_hull.simplify(0.02)
    is_corner = (places[:, None] == shapely.get_coordinates(corners)).all(2).any(1)
    ends = places[free][[bearings.argmin(), bearings.argmax()]]
    is_near = shapely.contains_xy(shapely.Polygon([pose.translation[:2], *ends]), places)
    wheels = rays[is_corner & is_near & np.roll(free, 1) & np.roll(free, -1)]
    return wheels[wheels[:, 2].argmin()] if len(wheels) else None


def _bearings(rays: np.ndarray) -> np.ndarray:
    """Radians (..., m) to the left of the mean of each set of rays (..., m, 3)."""
    level = rays[..., 0] + 1j * rays[..., 1]
    return np.angle(level * level.mean(-1, keepdims=True).conj())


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
    region: shapely.Geometry,
    wheeled: np.ndarray | bool = False,
) -> np.ndarray:
    """The x and y (n, 2) of each object's nearest point on the ground, or NaN where it shows none.

    Of all that an object shows, what touches the ground nearest the camera is seen lowest.

    Args:
        polygons: valid rings (n, V, 2) in the frame.
        region: where in the frame the ground can be seen.
        wheeled: which of them stand on any wheel that shows, even if a nearer one is cut off.
    """
    if not len(polygons):
        return np.zeros((0, 2))
    shapes, outlines = shapely.polygons(polygons), _outline_rays(polygons, lens, pose)
    rays = outlines[np.arange(len(outlines)), outlines[..., 2].argmin(1)]
    lowest, margins = (
        shapely.points(_just_below(rays, lens, pose)),
        MARGIN * shapely.area(shapes) ** 0.5,
    )
    cut = ~shapely.contains(region, lowest) | shapely.dwithin(region.boundary, lowest, margins)
    for index in np.flatnonzero(cut & wheeled):
        clear = region.buffer(-margins[index])
        if (wheel := _wheel(outlines[index], shapes[index], lens, pose, clear)) is not None:
            rays[index] = wheel
    probes = _just_below(rays, lens, pose)
    shown = shapely.contains_xy(region, probes) & ~_hidden(shapes, scores, labels, probes)
    if pose.pitch + np.pi / 2 > np.pi - lens.max_angle:  # The lens can look straight down.
        below = shapely.contains_xy(shapes, *lens.project(-pose.axes[2]))
        rays[below], shown[below] = (0, 0, -1), True
    return np.where(shown[:, None], _on_ground(rays, pose), np.nan)


def ground_points(points: np.ndarray, lens: Lens, pose: Pose) -> np.ndarray:
    """The x and y (n, 2) of the ground at these points of a frame, or NaN for the sky."""
    return _on_ground(lens.unproject(points) @ pose.axes.T, pose)


def sight_lines(polygons: np.ndarray, lens: Lens, pose: Pose) -> tuple[np.ndarray, ...]:
    """Radians (n,) of each object: its bearing from x, width, height and greatest drop."""
    rays = _outline_rays(polygons, lens, pose)
    sideways, rise = _bearings(rays), np.arcsin(rays[..., 2].clip(-1, 1))
    middle = np.arctan2(*rays.mean(1).T[1::-1]) + (sideways.min(1) + sideways.max(1)) / 2
    return middle, np.ptp(sideways, axis=1), np.ptp(rise, axis=1), -rise.min(1)


def contact_uncertainties(
    polygons: np.ndarray, contacts: np.ndarray, lens: Lens, pose: Pose
) -> np.ndarray:
    """For each contact (n, 2), the ellipse (n, 3) that should hold the true one 19 times in 20.

    An error of angle moves a point along the line of sight by the square of its distance.
    """
    _, widths, heights, _ = sight_lines(polygons, lens, pose)
    (x, y), height = (contacts - pose.translation[:2]).T, pose.translation[2]
    distance, angle = np.hypot(x, y), np.hypot(ANGLE_ERROR, OUTLINE_ERROR * heights)
    width = np.minimum(widths, np.pi / 2) * distance
    moved = np.hypot(angle * (distance**2 + height**2), FOOT_ERROR * distance) / height
    along = np.hypot(np.hypot(moved, DEPTH_ERROR * width), LEAST_ERROR)
    across = np.hypot(np.hypot(angle * distance, WIDTH_ERROR * width), LEAST_ERROR)
    ellipses = np.stack([SPREAD * along, SPREAD * across, np.degrees(np.arctan2(y, x))], 1)
    return ellipses_of(covariances(ellipses))
