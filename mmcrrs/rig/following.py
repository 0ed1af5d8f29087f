"""Tracks and counts on the ground. To the tracker and the counter, the map is one more camera."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import shapely

from ..cameras.ground import ground_points
from ..detections import NO_TRACK, Detections
from ..errors import InputError
from ..inference.results import Frame, Result
from ..tracking.counting import Counter
from ..tracking.footing import Footing
from ..tracking.moments import moments
from ..tracking.regions import Region, Regions
from ..tracking.tracker import Tracker
from .fusing import Objects

# From metres to the map's centimetres, with x up and y to the left. Crossings are named in these.
TO_MAP = np.array([[0, -100], [-100, 0]])


def _on_map(region: Region, frame: Frame, source: str) -> Region:
    lens, pose = frame.camera
    assert lens and pose

    def mapped(points: np.ndarray) -> np.ndarray:
        if np.isnan(places := ground_points(points, lens, pose)).any():
            raise InputError(
                f'{source}: {region.name!r} reaches the horizon: draw it on the ground'
            )
        return places @ TO_MAP

    steps = region.shape.segmentize(max(frame.size) / 100)
    return Region(region.name, shapely.make_valid(shapely.transform(steps, mapped)))


def map_regions(drawn: Iterable[tuple[Regions, Frame]]) -> Regions:
    """The lines and zones on the map, from those drawn on cameras' frames."""
    lines, zones = list[Region](), dict[str, shapely.Geometry]()
    for regions, frame in drawn:
        regions = regions.fitted(frame.size)
        own = [_on_map(line, frame, regions.source) for line in regions.lines]
        if twice := {line.name for line in own} & {line.name for line in lines}:
            raise InputError(
                f'{regions.source}: another camera has the line {twice.pop()!r} too, so it would '
                'count twice. A line counts for all cameras: draw it once, or rename it.'
            )
        lines += own
        for name, shape in (_on_map(zone, frame, regions.source) for zone in regions.zones):
            zones[name] = zones.get(name, shape) | shape
    return Regions(tuple(lines), tuple(map(Region._make, zones.items())))


class _Middles(Footing):
    """A disc on the map stands at its middle."""

    def __call__(self, polygons: np.ndarray, frame: Frame) -> tuple[np.ndarray, np.ndarray]:
        own = moments(polygons)
        return np.stack([own['x'], own['y']], 1), own['size']


class Follower:
    """Gives a rig's objects their ids, and counts them in `regions`, which are on the map."""

    def __init__(self, regions: Regions) -> None:
        self.regions, self._tracker = regions, Tracker()
        counts = regions.lines or regions.zones
        self._counter = Counter(regions, _Middles('ahead')) if counts else None

    def __call__(self, objects: Objects, time: float) -> tuple[Objects, Result]:
        """The objects with ids, and the map's result. Ids from an earlier run are kept."""
        assert objects.contacts is not None
        placed = ~np.isnan(objects.contacts[:, 0])
        own = objects[placed]
        found = Detections(
            own.polygons @ TO_MAP,
            own.scores,
            own.labels,
            track_ids=own.track_ids,
            classes=own.classes,
        )
        step = self._tracker if objects.track_ids is None else self._tracker.recall
        result = step(Result(Frame(None, (1, 1), time), found))
        ids, labels = np.full(len(objects), NO_TRACK), objects.labels.copy()
        ids[placed], labels[placed] = result.detections.track_ids, result.detections.labels
        result = self._counter(result) if self._counter else result
        return replace(objects, track_ids=ids, labels=labels), result
