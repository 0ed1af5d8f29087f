"""Gives each object an id that lasts from frame to frame."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from ..detections import NO_TRACK, Detections
from ..errors import InputError
from ..inference.results import Frame, Result
from .colours import BINS, histograms
from .linking import ENOUGH_EVIDENCE, TRACK, as_tracks, correct, log_odds, may_start
from .people import are_people

LEAST_SCORE = 0.05
# Seconds for which a track waits for a sure detection, and an unconfirmed one for any.
LIFE, UNCONFIRMED_LIFE = 30.0, 0.5


class Start(NamedTuple):
    """When and where a track was first seen, before it was confirmed."""

    time: float
    polygon: np.ndarray


def frame_time(frame: Frame, last: float) -> float:
    """A frame's time, which must not be before that of the last."""
    if frame.time is None:
        raise InputError(f'{frame.name} has no time, and tracking needs one')
    return _checked(frame.time, last)


def _checked(time: float, last: float) -> float:
    if not math.isfinite(time) or time < last:
        raise InputError(f'a frame has the time {time:g} after {last:g}, and time must go forward')
    return float(time)


def padded(rings: np.ndarray, vertices: int) -> np.ndarray:
    """Rings (n, V, 2) with at least this many vertices."""
    if rings.shape[1] >= vertices:
        return rings
    return np.pad(rings, ((0, 0), (0, vertices - rings.shape[1]), (0, 0)), 'edge')


def _with_ids(found: Detections, links: np.ndarray) -> Detections:
    tracked = links['id'] > 0
    ids, labels = (
        np.where(tracked, links['id'], NO_TRACK),
        np.where(tracked, links['label'], found.labels),
    )
    return replace(found, track_ids=ids, labels=labels)


class Tracker:
    """Follows the objects of one camera. It is a stage, and `update` serves your own detections.

    As a stage it adds `starts` to a result's `extras`: the `Start` of each newly confirmed track.

    Attributes:
        count: the highest id so far.
    """

    def __init__(self) -> None:
        self.count = self._keys = 0
        self._tracks: np.ndarray = np.zeros(0, TRACK)
        self._shapes: np.ndarray = np.zeros((0, 3, 2))
        self._looks: np.ndarray = np.zeros((0, BINS), np.float32)
        self._time = -math.inf
        self._unconfirmed: dict[int, Start] = {}
        self._starts: dict[int, Start] = {}

    def _forget(self, now: float) -> None:
        """An unconfirmed track's time counts to the last frame, so that any rate confirms some."""
        tracks = self._tracks
        gone = tracks['sure'] < now - LIFE
        if self._unconfirmed:
            failed = (tracks['seen'] < self._time - UNCONFIRMED_LIFE) | (tracks['evidence'] < 0)
            gone |= failed & (tracks['id'] == 0)
        if gone.any():
            for key in tracks['key'][gone].tolist():
                self._unconfirmed.pop(key, None)
            self._tracks, self._shapes, self._looks = (
                own[~gone] for own in (tracks, self._shapes, self._looks)
            )

    def _begin(self, tracks: np.ndarray, polygons: np.ndarray, colours: np.ndarray) -> np.ndarray:
        """Add tracks, and give their places."""
        for track, polygon in zip(tracks, polygons, strict=True):
            track['key'] = self._keys = self._keys + 1
            self._unconfirmed[self._keys] = Start(float(track['seen']), polygon)
        looks = colours if colours.shape[1] else np.zeros((len(tracks), BINS), np.float32)
        self._tracks = np.concatenate([self._tracks, tracks], dtype=TRACK)
        self._shapes = np.concatenate([self._shapes, polygons])
        self._looks = np.concatenate([self._looks, looks])
        return np.arange(len(self._tracks) - len(tracks), len(self._tracks))

    def _confirm(self, place: int, track_id: int) -> None:
        self._tracks['id'][place], self.count = track_id, max(self.count, track_id)
        self._starts[track_id] = self._unconfirmed.pop(int(self._tracks['key'][place]))

    def link(
        self,
        found: Detections,
        time: float,
        image: np.ndarray | None = None,
        known: np.ndarray | None = None,
    ) -> np.ndarray:
        """The step behind `update`: each detection's `TRACK`, confirmed or not, or else zeros.

        Args:
            known: the ids (n,) that the detections must get, as they had them in an earlier run.
        """
        now, self._starts = _checked(time, self._time), {}
        self._forget(now)
        if not len(found):
            self._time = now
            return np.zeros(0, TRACK)
        used = found.scores >= LEAST_SCORE
        labels = np.asarray(found.labels[used], np.int64)
        kinds = are_people(tuple(found.classes) or ('',) * (int(labels.max(initial=0)) + 1))
        if len(labels) and not 0 <= labels.min() <= labels.max() < len(kinds):
            raise InputError(f'a label is not one of the {len(kinds)} classes')
        polygons = np.ascontiguousarray(padded(found.polygons[used], self._shapes.shape[1]), float)
        self._shapes = padded(self._shapes, polygons.shape[1])
        new, overlapping = as_tracks(polygons, found.scores[used].astype(float), labels, kinds, now)
        arrays = self._tracks, self._shapes, self._looks, new, polygons, histograms(image, polygons)
        odds = log_odds(*arrays, now)
        if known is not None:
            known, ids = known[used], self._tracks['id']
            odds[ids > 0] = 1e3 * (ids[ids > 0, None] == known)
        rows, columns = linear_sum_assignment(odds, maximize=True)
        owners = np.full(len(new), -1)
        owners[columns] = np.where(odds[rows, columns] > 0, rows, -1)
        starts = may_start(owners, new, overlapping)
        if known is not None:
            starts |= (known > 0) & (owners < 0)
        correct(*arrays, owners, now - self._time)
        if starts.any():
            owners[starts] = self._begin(new[starts], polygons[starts], arrays[-1][starts])
        if known is not None:
            for place, track_id in zip(owners[known > 0], known[known > 0].tolist(), strict=True):
                if not self._tracks['id'][place]:
                    self._confirm(place, track_id)
        elif self._unconfirmed:
            ready = (self._tracks['evidence'] >= ENOUGH_EVIDENCE) & (self._tracks['id'] == 0)
            for place in np.flatnonzero(ready).tolist():
                self._confirm(place, self.count + 1)
        self._time, links, owned = now, np.zeros(len(found), TRACK), owners >= 0
        links[used.nonzero()[0][owned]] = self._tracks[owners[owned]]
        return links

    def update(self, found: Detections, time: float, image: np.ndarray | None = None) -> Detections:
        """The next frame's detections, with `track_ids`. Those in a track take its class.

        Args:
            found: best with weak detections too, which can continue a track but not start one.
            time: in seconds.
            image: the frame's pixels (H, W, 3) of type uint8, to tell objects by their colours.
        """
        return _with_ids(found, self.link(found, time, image))

    def _stage(self, result: Result, known: np.ndarray | None) -> Result:
        time = frame_time(result.frame, self._time)
        links = self.link(result.detections, time, result.frame.image, known)
        found = _with_ids(result.detections, links)
        return replace(result, detections=found, extras={**result.extras, 'starts': self._starts})

    def __call__(self, result: Result) -> Result:
        return self._stage(result, None)

    def recall(self, result: Result) -> Result:
        """Take a frame whose objects have their ids from an earlier run, so as to go on from it."""
        ids = result.detections.track_ids
        return self._stage(
            result, np.full(len(result.detections), NO_TRACK) if ids is None else ids
        )
