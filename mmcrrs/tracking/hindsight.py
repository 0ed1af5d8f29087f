"""Tracking that may look ahead, as it can in a saved file."""

import math
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from ..detections import NO_TRACK, Detections
from ..inference.results import Result
from .tracker import LIFE, Tracker, frame_time, padded

# Gaps are filled up to the first number of seconds. Up to the second, they are if the object was
# at rest, in body sizes a second, and is found again this many body sizes from where it was.
SHORT_GAP, LONG_GAP, AT_REST, SAME_PLACE = 1.0, 10.0, 0.3, 0.5
# A new track's speed is known after this many seconds.
SETTLING = 1.0
# However short the frames are, no more than these are held back.
MAX_HELD = 10_000


class _Sighting(NamedTuple):
    """`number` counts frames. `centre` and `speed` are complex, and in pixels like `size`."""

    number: int
    time: float
    polygon: np.ndarray
    score: float
    centre: complex
    speed: complex
    size: float


@dataclass(eq=False)
class _Track:
    """`speed` is the one that it started with. It gets its `id` and `label` in hindsight."""

    key: int
    first: _Sighting
    last: _Sighting
    speed: complex = 0
    votes: Counter[int] = field(default_factory=Counter)
    confirmed: bool = False
    id: int = NO_TRACK
    label: int = 0


class _Held(NamedTuple):
    """A frame with each detection's track, and the shapes that fill gaps."""

    result: Result
    time: float
    tracks: list[_Track | None]
    fills: list[tuple[_Track, np.ndarray, float]]


def _misfit(old: _Track, new: _Track) -> float:
    """Under 1 if one could be the other: the speeds at both ends lead from here to there."""
    end, start = old.last, new.first
    gap, size = start.time - end.time, math.sqrt(end.size * start.size)
    if not 0 < gap <= LONG_GAP or old.label != new.label or old.id == NO_TRACK:
        return math.inf
    travel = gap * (end.speed + new.speed) / 2
    room = SAME_PLACE * size * min(1 + gap, 3) + 0.2 * abs(travel)
    error = abs(start.centre - end.centre - travel) + gap * abs(end.speed - new.speed) / 2
    return error / room + abs(math.log(start.size / end.size))


def _with_fills(found: Detections, held: _Held) -> Detections:
    """The detections, and after them the fills, which have no value in any further column."""
    tracks, rings, scores = zip(*held.fills, strict=True)
    vertices = max(found.polygons.shape[1], *map(len, rings))
    own = dict(
        polygons=np.concatenate([padded(ring[None], vertices) for ring in rings]),
        scores=scores,
        labels=[track.label for track in tracks],
        track_ids=[track.id for track in tracks],
    )
    columns: dict[str, Any] = found.columns() | dict(polygons=padded(found.polygons, vertices))
    for name, column in columns.items():
        blank = np.full((len(rings), *column.shape[1:]), np.nan)
        columns[name] = np.concatenate([column, own.get(name, blank)])
    return replace(found, **columns)


class _Window:
    """The last frames. A track is judged once any that it could continue has ended for good."""

    def __init__(self) -> None:
        self.held = deque[_Held]()
        self._tracker, self._tracks, self._unjudged = (
            Tracker(),
            dict[int, _Track](),
            deque[_Track](),
        )
        self._released = self._count = 0

    def _fill(self, track: _Track, before: _Sighting, after: _Sighting) -> None:
        gap, way = after.time - before.time, after.centre - before.centre
        stayed = abs(before.speed) < AT_REST * before.size and abs(way) < SAME_PLACE * before.size
        if not 0 < gap <= (LONG_GAP if stayed else SHORT_GAP):
            return
        for number in range(max(before.number + 1, self._released), after.number):
            held = self.held[number - self._released]
            share = (held.time - before.time) / gap
            nearer = before if share < 0.5 else after
            shift = before.centre + share * way - nearer.centre
            polygon = nearer.polygon + np.array([shift.real, shift.imag])
            held.fills.append((track, polygon, min(before.score, after.score)))

    def add(self, result: Result) -> None:
        found, now = result.detections, frame_time(result.frame, -math.inf)
        links = self._tracker.link(found, now, result.frame.image)
        held, number = _Held(result, now, [], []), self._released + len(self.held)
        self.held.append(held)
        columns = [links[name].tolist() for name in ('key', 'id', 'centre', 'speed', 'size')]
        rows = zip(
            found.polygons, found.scores.tolist(), found.labels.tolist(), *columns, strict=True
        )
        for polygon, score, label, key, track_id, *motion in rows:
            if not key:
                held.tracks.append(None)
                continue
            sighting = _Sighting(number, now, polygon, score, *motion)
            if (track := self._tracks.get(key)) is None:
                track = self._tracks[key] = _Track(key, sighting, sighting)
                self._unjudged.append(track)
            elif number > track.last.number + 1:
                self._fill(track, track.last, sighting)
            if track.last.time < track.first.time + SETTLING:
                track.speed = sighting.speed
            track.last, track.confirmed = sighting, track_id > 0
            track.votes[label] += score
            held.tracks.append(track)

    def _judge(self, track: _Track) -> None:
        track.label = max(track.votes, key=track.votes.__getitem__)
        old = min(self._tracks.values(), key=lambda old: _misfit(old, track), default=track)
        if _misfit(old, track) < 1:
            del self._tracks[old.key]
            track.id = old.id
            self._fill(track, old.last, track.first)
        else:
            track.id = self._count = self._count + 1

    def judge(self, until: float) -> None:
        """Give their ids to the tracks that started up to this time."""
        while self._unjudged and self._unjudged[0].first.time <= until:
            if (track := self._unjudged.popleft()).confirmed:
                self._judge(track)
            else:  # It starts anew, should it be seen again.
                self._tracks.pop(track.key, None)
            oldest = track.first.time - LIFE
            self._tracks = {key: t for key, t in self._tracks.items() if t.last.time >= oldest}

    def release(self) -> Result:
        """The oldest frame, with its final ids."""
        self.judge(self.held[0].time)
        held, self._released = self.held.popleft(), self._released + 1
        held.fills[:] = [fill for fill in held.fills if fill[0].id != NO_TRACK]
        found = held.result.detections
        ids = np.array([track.id if track else NO_TRACK for track in held.tracks], np.int64)
        labels = np.array([track.label if track else 0 for track in held.tracks], np.int64)
        found = replace(found, track_ids=ids, labels=np.where(ids > 0, labels, found.labels))
        extras = {**held.result.extras, 'filled': len(held.fills)}
        found = _with_fills(found, held) if held.fills else found
        return replace(held.result, detections=found, extras=extras)


def in_hindsight(results: Iterable[Result]) -> Iterator[Result]:
    """The same frames with tracks, some way behind, so that memory stays flat.

    Unlike a `Tracker`'s, a track has its id from its first detection, takes the class that most of
    its detections have, and may continue one that broke off. Short gaps are filled: the last
    `extras['filled']` of a frame's objects were not detected, but interpolated.
    """
    window = _Window()
    for result in results:
        window.add(result)
        now = window.held[-1].time
        window.judge(now - LIFE)
        while window.held[0].time < now - LIFE - LONG_GAP or len(window.held) > MAX_HELD:
            yield window.release()
    window.judge(math.inf)
    while window.held:
        yield window.release()
