"""One list of objects on the ground, from what each camera of a rig has found."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..cameras.ellipses import covariances, ellipses_of, rings
from ..cameras.ground import MIN_DROP, sight_lines
from ..detections import Detections
from ..geometry.rings import boxes_meet, ring_areas
from ..inference.results import Result
from ..inference.stages import WHEELED
from ..pairing import plain_name
from ..tracking.people import are_people

UNSEEN = -1
# Two of one camera's detections are one object from this IoU on, or in one class from this share.
TWICE, INSIDE = 0.5, 0.8
# The radius in metres that a vehicle takes on the ground, and anything else.
VEHICLE_RADIUS, RADIUS = 1.2, 0.4
# Two cameras have different nearest points of one object. Their spread is this share of its radius.
SIDES = 0.4
# Sightings are one object up to this cost, in squared standard deviations. Another class costs the
# second, and the lack of a contact the third.
GATE, OTHER_CLASS, NO_CONTACT = 13.0, 3.0, 4.0
# Classes that are seldom confused cost that twice, and their sizes must agree within this factor.
SAME_SIZE = 1.5
# The metres at which an object without a contact is sought.
RANGES = np.geomspace(0.5, 60, 48)


@dataclass(frozen=True, eq=False)
class Objects(Detections):
    """A moment's objects, by falling score. All is in metres, in the calibrations' coordinates.

    `contacts` are their places, or NaN where no camera sees them touch the ground. `polygons` are
    discs about those.

    Attributes:
        seen_by: (n, cameras), each one's row in each camera's detections, or -1.
    """

    seen_by: np.ndarray | None = None


class _Sightings(NamedTuple):
    """Detections, each with its camera's number and place, and with its `sight_lines`."""

    cameras: np.ndarray
    rows: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    places: np.ndarray
    spreads: np.ndarray
    origins: np.ndarray
    bearings: np.ndarray
    widths: np.ndarray
    heights: np.ndarray
    drops: np.ndarray


def _kinds(classes: Sequence[str]) -> np.ndarray:
    """A number for each class, shared with those that it is mistaken for. Vehicles are -1."""
    wheeled = [plain_name(name) in WHEELED for name in classes]
    return np.where(wheeled, -1, np.where(are_people(tuple(classes)), -2, range(len(classes))))


def _distinct(found: Detections, least: float) -> np.ndarray:
    """The rows that score enough, and are no second guess at a better one's object."""
    rows = np.flatnonzero(found.scores >= least)
    found = found[rows]
    a, b = np.nonzero(np.triu(boxes_meet(found.bboxes, found.bboxes), 1))
    shared, area_a, area_b = ring_areas(found.polygons, found.polygons, a, b)
    part = (found.labels[a] == found.labels[b]) & (shared > INSIDE * area_b)
    return np.delete(rows, b[part | (shared > TWICE * (area_a + area_b - shared))])


def _sightings(results: Sequence[Result | None], least: float) -> _Sightings:
    parts = []
    for camera, result in enumerate(results):
        if result:
            rows, (lens, pose) = _distinct(result.detections, least), result.frame.camera
            found = result.detections[rows]
            assert lens and pose and found.contacts is not None and found.uncertainties is not None
            own = np.full(len(rows), camera), rows, found.scores, found.labels, found.contacts
            origins = np.tile(pose.translation, (len(rows), 1))
            lines = sight_lines(found.polygons.astype(float), lens, pose)
            parts.append((*own, covariances(found.uncertainties.astype(float)), origins, *lines))
    return _Sightings(*map(np.concatenate, zip(*parts, strict=True)))


def _misfit(seen: _Sightings, index: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, ...]:
    """If sightings (p,) stood at places (p, m, 2): the cost, and their tops' heights."""
    origins, bearings, widths, heights, drops = (column[index, None] for column in seen[6:])
    offsets = (places - origins[..., :2]) @ (1, 1j)
    aside = np.angle(offsets * np.exp(-1j * bearings)) / (0.4 * widths + np.radians(1))
    # It is not further than the ground behind its lowest point.
    beyond = abs(offsets) * np.tan(drops - MIN_DROP) > 1.2 * origins[..., 2]
    tops = origins[..., 2] + abs(offsets) * np.tan(heights - drops)
    return np.where(beyond, np.inf, aside**2), tops


def _sight_costs(seen: _Sightings, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Where `b` has no contact: do a pair's lines of sight meet, at an object of one height?"""
    ahead = np.exp(1j * seen.bearings[a, None]) * RANGES
    places = seen.origins[a, None, :2] + np.stack([ahead.real, ahead.imag], -1)
    places = np.where(np.isnan(seen.places[a, None]), places, seen.places[a, None])
    (cost_a, top_a), (cost_b, top_b) = _misfit(seen, a, places), _misfit(seen, b, places)
    taller = (top_a - top_b) / (0.15 * np.maximum(abs(top_a), abs(top_b)) + 0.1)
    return NO_CONTACT + (cost_a + cost_b + taller**2).min(1, initial=np.inf)


def _costs(seen: _Sightings, kinds: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """What it costs (n, n) to take two sightings for one object. Too much is infinite."""
    kinds, placed = kinds[seen.labels], ~np.isnan(seen.places[:, 0])
    distances = np.hypot(*(seen.places - seen.origins[:, :2]).T)
    sizes = np.stack([seen.widths, seen.heights], 1) * distances[:, None]
    alike = (sizes[:, None] < SAME_SIZE * sizes).all(2)
    alike = (alike & alike.T) | (kinds[:, None] == kinds)
    a, b = np.nonzero((seen.cameras[:, None] < seen.cameras) & alike)
    a, b = np.where(placed[a], (a, b), (b, a))
    costs, both = np.zeros(len(a)), placed[b]
    sides = np.eye(2) * (SIDES * radii[seen.labels[a[both]], None, None]) ** 2
    spreads = seen.spreads[a[both]] + seen.spreads[b[both]] + sides
    gaps = (seen.places[a[both]] - seen.places[b[both]])[..., None]
    costs[both] = (gaps * np.linalg.solve(spreads, gaps)).sum((1, 2))
    costs[~both] = _sight_costs(seen, a[~both], b[~both])
    costs += OTHER_CLASS * (seen.labels[a] != seen.labels[b]) + OTHER_CLASS * (kinds[a] != kinds[b])
    matrix = np.full((len(placed),) * 2, np.inf)
    matrix[a, b] = matrix[b, a] = np.where(costs < GATE, costs, np.inf)
    return matrix


def _groups(costs: np.ndarray) -> list[list[int]]:
    """The cheapest pairs are joined first, as long as all in a group can be one object."""
    groups = [[index] for index in range(len(costs))]
    pairs = np.argwhere(np.triu(np.isfinite(costs)))
    for a, b in pairs[np.argsort(costs[tuple(pairs.T)], kind='stable')].tolist():
        if np.isfinite(costs[np.ix_(groups[a], groups[b])]).all():
            for member in (joined := groups[a] + groups[b]):
                groups[member] = joined
    return [group for index, group in enumerate(groups) if index == group[0]]


def _place(seen: _Sightings, group: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """The mean of a group's contacts, each weighed by its certainty, and its covariance."""
    placed = [member for member in group if not np.isnan(seen.places[member, 0])]
    if not placed:
        return np.full(2, np.nan), np.full((2, 2), np.nan)
    trust = (seen.scores[placed] / seen.scores[placed].max()) ** 2
    weights = np.linalg.inv(seen.spreads[placed]) * trust[:, None, None]
    spread = np.linalg.inv(weights.sum(0))
    place = spread @ (weights @ seen.places[placed, :, None]).sum(0)[:, 0]
    # Cameras that disagree may each have another of its wheels.
    shares, gaps = trust / np.trace(seen.spreads[placed], 0, 1, 2), seen.places[placed] - place
    return place, spread + (gaps.T * shares / shares.sum()) @ gaps


def discs(places: np.ndarray, labels: np.ndarray, classes: Sequence[str]) -> np.ndarray:
    """The ground (n, V, 2) that objects of these classes take."""
    return rings(places, _radii(classes)[labels, None] * (1, 1, 0))


def _radii(classes: Sequence[str]) -> np.ndarray:
    return np.where(_kinds(classes) == -1, VEHICLE_RADIUS, RADIUS)


def fuse(results: Sequence[Result | None], least: float) -> Objects:
    """Each object once. It has the class and the score of its best sighting.

    Args:
        results: of one moment, each with a pose. A camera that has no frame then has None.
        least: weaker detections are left out.
    """
    classes = next(filter(None, results)).detections.classes
    seen = _sightings(results, least)
    groups = _groups(_costs(seen, _kinds(classes), _radii(classes)))
    best = np.array([group[seen.scores[group].argmax()] for group in groups], int)
    places, spreads = np.zeros((len(groups), 2)), np.zeros((len(groups), 2, 2))
    seen_by = np.full((len(groups), len(results)), UNSEEN)
    for index, group in enumerate(groups):
        places[index], spreads[index] = _place(seen, group)
        seen_by[index, seen.cameras[group]] = seen.rows[group]
    labels, scores = seen.labels[best], seen.scores[best]
    objects = Objects(discs(places, labels, classes), scores, labels, classes=classes)
    objects = replace(objects, contacts=places, uncertainties=ellipses_of(spreads), seen_by=seen_by)
    return objects[np.argsort(-scores, kind='stable')]
