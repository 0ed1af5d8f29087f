"""From tracks to events: crossing a line, and entering or leaving a zone."""

import collections
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely

from ..errors import InputError
from ..inference.results import Result
from .footing import Footing
from .ignoring import Ignore
from .regions import Region, Regions
from .tracker import frame_time

# An object is past a line, or out of a zone, once it is `FAR` body sizes away from it, or `NEAR`
# after `WAIT` seconds. Its foot jumps when its legs are hidden for a moment.
FAR, NEAR, WAIT = 1.0, 0.3, 1.0
# An object that has not been seen for this many seconds has gone.
PATIENCE = 5.0
# No event is dated further back than this from the frame before the one that makes it certain.
LATEST = PATIENCE + 1
DIRECTIONS = ('up', 'down', 'left', 'right')
ENTER, EXIT = 'enter', 'exit'


class Event(NamedTuple):
    """`event` is one of `DIRECTIONS` for a line, or 'enter' or 'exit'. `name` is the class."""

    time: float
    track: int
    name: str
    region: str
    event: str


@dataclass
class _Path:
    """What is remembered of a track.

    Attributes:
        crossed: for each line that it has crossed and is still near, which way and when.
        visits: for each zone that it is in, when it was last inside.
    """

    track: int
    name: str
    point: list[float]
    seen: float
    crossed: dict[int, tuple[int, float]] = field(default_factory=dict)
    visits: dict[int, float] = field(default_factory=dict)


def directions(line: shapely.LineString) -> tuple[str, str]:
    """What it is called to cross a line from its left to its right, and back."""
    points = shapely.get_coordinates(line)
    x, y = points[-1 if (points[-1] != points[0]).any() else 1] - points[0]
    if abs(x) >= abs(y):
        return ('down', 'up') if x > 0 else ('up', 'down')
    return ('left', 'right') if y > 0 else ('right', 'left')


def edges(lines: Sequence[shapely.LineString]) -> tuple[np.ndarray, np.ndarray]:
    """The ends (2, E) of all the lines' edges as complex numbers, and each line's first edge.

    They are moved by a hair, so that no step ends exactly on one or passes through a corner.
    """
    points, line = shapely.get_coordinates(lines, return_index=True)
    corners, joined = points @ (1, 1j) + 1e-6 * np.exp(1j), line[:-1] == line[1:]
    ends = np.stack([corners[:-1], corners[1:]])[:, joined]
    return ends, np.searchsorted(line[1:][joined], np.arange(len(lines)))


def crossings(
    ends: np.ndarray, firsts: np.ndarray, starts: np.ndarray, stops: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """How often (n, L) steps cross each line to its right, less to its left, and how far along."""
    start, stop = (starts @ (1, 1j))[:, None], (stops @ (1, 1j))[:, None]
    along, step = (ends[1] - ends[0]).conj(), (stop - start).conj()
    before, after = (along * (start - ends[0])).imag, (along * (stop - ends[0])).imag
    between = ((step * (ends[0] - start)).imag > 0) != ((step * (ends[1] - start)).imag > 0)
    turn = ((after > 0).astype(int) - (before > 0)) * between
    share = np.divide(before, before - after, out=np.zeros_like(before), where=turn != 0)
    return np.add.reduceat(turn, firsts, 1), np.maximum.reduceat(share, firsts, 1)


def _is_clear(region: Region, point: np.ndarray, size: float, waited: float) -> bool:
    return region.shape.distance(shapely.Point(point)) > size * (FAR if waited < WAIT else NEAR)


class Counts(NamedTuple):
    """What a `Counter` knows after a frame.

    Attributes:
        events: those that became certain in this frame.
        pending: those that would be certain if the input ended here.
        settled: no later event will have an earlier time than this.
        totals: how often each `(region, event)` has happened so far.
        regions: in the frame's pixels.
        feet: the x and y at which each of this frame's tracks stands, by its id.
    """

    events: list[Event]
    pending: list[Event]
    settled: float
    totals: collections.Counter[tuple[str, str]]
    regions: Regions
    feet: dict[int, list[float]]


class Counter:
    """A stage that follows tracked objects through regions, and adds `counts` to the `extras`.

    It also does what `Ignore` does, unless that stage has come before it.

    Args:
        regions: a LabelMe file, or what has been read from one.
        looking: a `Footing`, or its argument.
    """

    def __init__(self, regions: Regions | str | Path, looking: str | Footing = 'auto') -> None:
        self.regions = regions if isinstance(regions, Regions) else Regions.read(regions)
        self._footing = looking if isinstance(looking, Footing) else Footing(looking)
        self._ignore = Ignore(self.regions)
        self._totals = collections.Counter[tuple[str, str]]()
        self._settled = self._now = -math.inf
        self._step = math.inf
        self._size: tuple[int, int] | None = None
        self._paths: dict[int, _Path] = {}

    def _event(self, time: float, path: _Path, region: Region, event: str) -> Event:
        return Event(max(time, self._settled), path.track, path.name, region.name, event)

    def _crossing(self, path: _Path, line: int) -> Event:
        (turn, time), region = path.crossed[line], self.regions.lines[line]
        return self._event(time, path, region, directions(region.shape)[turn < 0])

    def _last_events(self, path: _Path) -> Iterator[Event]:
        """What is left to say of a track that ends now. One that is in a zone now stays in it."""
        for line in path.crossed:
            yield self._crossing(path, line)
        for zone, time in path.visits.items():
            if time < self._now:
                yield self._event(time, path, self.regions.zones[zone], EXIT)

    def _forget_unseen(self) -> Iterator[Event]:
        for track in [t for t, path in self._paths.items() if self._now - path.seen > PATIENCE]:
            yield from self._last_events(self._paths.pop(track))

    def _cross(self, paths: list[_Path], feet: np.ndarray, sizes: np.ndarray) -> Iterator[Event]:
        """Crossings near a line cancel one another, and what remains counts once it is clear."""
        turns, shares = crossings(*self._edges, np.array([path.point for path in paths]), feet)
        for i, line in zip(*(own.tolist() for own in turns.nonzero()), strict=True):
            path = paths[i]
            if turn := path.crossed.pop(line, (0, 0))[0] + int(turns[i, line]):
                time = path.seen + float(shares[i, line]) * (self._now - path.seen)
                path.crossed[line] = turn, time
        for i, path in enumerate(paths):
            for line, (_, time) in list(path.crossed.items()):
                if _is_clear(self.regions.lines[line], feet[i], sizes[i], self._now - time):
                    yield self._crossing(path, line)
                    del path.crossed[line]

    def _visit(self, paths: list[_Path], feet: np.ndarray, sizes: np.ndarray) -> Iterator[Event]:
        for zone, region in enumerate(self.regions.zones):
            for i, inside in enumerate(shapely.intersects_xy(region.shape, feet).tolist()):
                path = paths[i]
                if inside:
                    if zone not in path.visits:
                        yield self._event(self._now, path, region, ENTER)
                    path.visits[zone] = self._now
                elif zone in path.visits and _is_clear(
                    region, feet[i], sizes[i], self._now - path.visits[zone]
                ):
                    yield self._event(path.visits.pop(zone), path, region, EXIT)

    def _path(self, result: Result, track: int, label: int, point: list[float]) -> _Path:
        """A track's path. A new one starts where the track did, before it was confirmed."""
        if (path := self._paths.get(track)) is None:
            name = result.detections.classes[label]
            path = self._paths[track] = _Path(track, name, point, self._now)
            if start := result.extras.get('starts', {}).get(track):
                path.seen = start.time
                path.point = self._footing(start.polygon[None], result.frame)[0][0].tolist()
        path.point = path.point or point
        return path

    def __call__(self, result: Result) -> Result:
        result = self._ignore(result)
        frame, found = result.frame, result.detections
        if found.track_ids is None or not found.classes:
            raise InputError('counting needs the names of the classes, and a Tracker before it')
        before, self._now = self._now, frame_time(frame, self._now)
        self._settled, events = before - LATEST, list[Event]()
        # Frames that always come this slowly are no outage.
        if self._now - before > max(PATIENCE, 3 * self._step):
            events += self._forget_unseen()
        self._step = self._now - before
        attitude = self._footing.attitude
        self._footing.observe(result)
        if frame.size != self._size or self._footing.attitude != attitude:
            self.regions, self._size = self.regions.fitted(frame.size), frame.size
            self._edges = edges([line.shape for line in self.regions.lines])
            for path in self._paths.values():  # Their feet jump now, though nobody has moved.
                path.point = []
        tracked = found.track_ids > 0
        feet, sizes = self._footing(found.polygons[tracked], frame)
        points, tracks = feet.tolist(), found.track_ids[tracked].tolist()
        objects = zip(tracks, found.labels[tracked].tolist(), points, strict=True)
        if paths := [self._path(result, *own) for own in objects]:
            events += self._cross(paths, feet, sizes) if self.regions.lines else ()
            events += self._visit(paths, feet, sizes)
        for path, point in zip(paths, points, strict=True):
            path.point, path.seen = point, self._now
        events += self._forget_unseen()
        if events:  # A new object, as a writer in another thread may still be reading the old.
            self._totals = self._totals + collections.Counter(event[3:] for event in events)
        pending = [event for path in self._paths.values() for event in self._last_events(path)]
        places = dict(zip(tracks, points, strict=True))
        counts = Counts(
            sorted(events), sorted(pending), self._settled, self._totals, self.regions, places
        )
        return replace(result, extras={**result.extras, 'counts': counts})

    recall = __call__
