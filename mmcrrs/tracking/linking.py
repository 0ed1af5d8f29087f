"""The tracker's arithmetic: where a track is by now, and how likely a detection is to be it.

Times are in seconds and distances in body sizes, so nothing depends on the rate or the resolution.
T counts tracks and N detections.
"""

import numpy as np

from ..geometry.jit import kernel
from ..geometry.overlap_cpu import signed_areas
from .moments import MOMENTS, fill_moments

# Motion is a Kalman filter whose velocity fades, so that a lost track comes to rest. It fades
# slowly for one who was walking, or the next to come in at that door would take the track.
FADING = 0.7  # Seconds in which a velocity falls to 1/e,
MOMENTUM = 1.0  # and this many more for each body size a second, up to two.
RESTLESSNESS = 0.3  # By how much the speed of something at rest varies,
SWERVING = 1.3  # and that of something that moves, as a share of its speed.
FIRST_SPEED = 2.0  # How fast a new object may be.
JITTER = 0.25  # The error of a detection's place.
REACH = 4.0  # No detection is further than this from where its track is expected.
# Seconds over which a track's size and score are averaged, and its colours.
MEMORY, COLOUR_MEMORY = 1.0, 2.0

# The log odds that a detection continues a track are a sum with these weights.
PRIOR, UNCONFIRMED, OTHER_CLASS = 3.3, -3.0, -1.0
OVERLAP, SIZE, TRACK_SCORE = 4.0, -2.5, 0.7
COLOUR, USUAL_LIKENESS, LEAST_LIKENESS = 15.0, 0.8, 0.5

# Two shapes of different classes with this IoU are one object. A track takes a detection of another
# class only if they overlap, and within this many seconds.
SAME_OBJECT, OTHER_CLASS_WITHIN, NOTHING = 0.5, 2.0, -1
# A detection starts a track from this score, unless it and a better or a tracked one of its class
# share this much of the smaller.
FIRST_SCORE, COVERED = 0.4, 0.3
# A track gains evidence while its detections score more than `DOUBTFUL`, in score times seconds.
DOUBTFUL, ENOUGH_EVIDENCE = 0.35, 0.1

# `key` numbers all tracks, and `id` is 0 until one is confirmed. `kind` is shared by classes that
# a detector may confuse. `place`, `speed` and their (co)variances are as of the time `seen`, and
# `centre` is that of the polygon that was seen then. `sure` is when it last scored more than
# `DOUBTFUL`. Points are complex numbers, in pixels.
TRACK = np.dtype(
    [(name, np.int64) for name in ('key', 'id', 'label', 'kind')]
    + [(name, complex) for name in ('place', 'speed', 'centre')]
    + [(name, float) for name in ('pp', 'ps', 'ss', 'size', 'score', 'seen', 'sure', 'evidence')]
)
Box = tuple[float, float, float, float]


# These are loops because Numba takes seconds to compile each expression of whole arrays.
@kernel
def _copy(ring: np.ndarray, shift: complex, out: np.ndarray) -> None:
    for k in range(len(ring)):
        out[k, 0], out[k, 1] = ring[k, 0] + shift.real, ring[k, 1] + shift.imag


@kernel
def _box(ring: np.ndarray) -> Box:
    left, top, right, bottom = np.inf, np.inf, -np.inf, -np.inf
    for k in range(len(ring)):
        left, right = min(left, ring[k, 0]), max(right, ring[k, 0])
        top, bottom = min(top, ring[k, 1]), max(bottom, ring[k, 1])
    return left, top, right, bottom


@kernel
def _meet(a: Box, b: Box) -> bool:
    return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]


@kernel
def _blend(look: np.ndarray, colours: np.ndarray, gain: float) -> None:
    square = 1e-12
    for k in range(len(look)):
        look[k] += gain * (colours[k] - look[k])
        square += look[k] ** 2
    for k in range(len(look)):
        look[k] /= np.sqrt(square)


@kernel
def as_tracks(
    polygons: np.ndarray, scores: np.ndarray, labels: np.ndarray, kinds: np.ndarray, now: float
) -> tuple[np.ndarray, np.ndarray]:
    """The track (N,) that each detection would start, and the pairs (P, 2) that cover each other.

    The lesser of a pair comes first. A second guess at an object's class has the kind `NOTHING`.
    """
    found: np.ndarray = np.zeros(len(polygons), TRACK)
    measures: np.ndarray = np.zeros(len(polygons), MOMENTS)
    fill_moments(measures, polygons)
    boxes, lesser, better = [_box(ring) for ring in polygons], [], []
    for j, (own, a) in enumerate(zip(found, measures)):  # noqa: B905
        own.place = own.centre = complex(a.x, a.y)
        own.size, own.score, own.label = a.size, min(scores[j], 1), labels[j]
        own.kind = kinds[labels[j]] if a.size > 0 else NOTHING
        own.pp, own.ss, own.seen, own.sure = JITTER**2, FIRST_SPEED**2, now, now
        for k in range(j):
            if _meet(boxes[j], boxes[k]) and own.kind == found[k].kind:
                lesser.append(k if scores[k] < scores[j] else j)
                better.append(j if scores[k] < scores[j] else k)
    areas = signed_areas(polygons, polygons, np.array(lesser), np.array(better))
    overlapping, count = np.empty((len(lesser), 2), np.int64), 0
    for pair, (j, k) in enumerate(zip(lesser, better)):  # noqa: B905
        shared, area, other = abs(areas[0, pair]), abs(areas[1, pair]), abs(areas[2, pair])
        if labels[j] != labels[k]:
            if shared > SAME_OBJECT * (area + other - shared):
                found[j].kind = NOTHING
        elif shared > COVERED * min(area, other):
            overlapping[count, 0], overlapping[count, 1] = j, k
            count += 1
    return found, overlapping[:count]


@kernel
def _predict(track: np.record, now: float) -> tuple[complex, complex, float, float, float]:
    """Its place and speed, with their variances and covariance. One long step equals many short."""
    elapsed, pace = now - track.seen, abs(track.speed) / track.size
    fading = FADING + MOMENTUM * min(pace, 2)
    kept = np.exp(-elapsed / fading)
    travel = fading * (1 - kept)
    noise = RESTLESSNESS**2 + (SWERVING * pace) ** 2
    drift = fading * (2 * elapsed - travel * (3 - kept))
    return (
        track.place + travel * track.speed,
        kept * track.speed,
        track.pp + 2 * travel * track.ps + travel**2 * track.ss + noise * drift,
        kept * (track.ps + travel * track.ss) + noise * travel * (1 - kept),
        kept**2 * track.ss + noise * (1 - kept**2),
    )


@kernel
def _ranked(odds: float, track: np.record) -> float:
    """An unconfirmed track gives way to confirmed ones, but may take what they leave."""
    return max(odds if track.id else max(odds + UNCONFIRMED, odds / 10), 0.0)


@kernel
def log_odds(
    tracks: np.ndarray,
    shapes: np.ndarray,
    looks: np.ndarray,
    found: np.ndarray,
    polygons: np.ndarray,
    colours: np.ndarray,
    now: float,
) -> np.ndarray:
    """(T, N), for each detection being each track. Where that is unlikely it is 0.

    Args:
        tracks: with their last polygons `shapes`, and their colours `looks`.
        found: each detection as the track that it would start, with `polygons` and `colours`.
    """
    odds, moved = np.zeros((len(tracks), len(found))), np.empty_like(shapes)
    boxes, rows, columns = [_box(ring) for ring in polygons], [], []
    for i, track in enumerate(tracks):
        place, _, variance, _, _ = _predict(track, now)
        variance += JITTER**2
        _copy(shapes[i], place - track.centre, moved[i])
        box, has_look = _box(moved[i]), colours.shape[1] > 0 and looks[i].any()
        prior = PRIOR + TRACK_SCORE * np.log(track.score) - np.log(variance)
        for j, own in enumerate(found):
            offset = own.place - place
            square = (offset.real**2 + offset.imag**2) / (track.size * own.size)
            if own.kind != track.kind or not square < REACH**2:
                continue
            meet = _meet(box, boxes[j])
            if own.label != track.label and not (meet and now - track.seen <= OTHER_CLASS_WITHIN):
                continue
            # Student's t with two degrees of freedom: outlines jump far more than a Gaussian would.
            value = prior - 2 * np.log1p(square / (2 * variance))
            value += np.log(own.score) + SIZE * abs(np.log(own.size / track.size))
            if has_look and (meet or value + COLOUR * (1 - USUAL_LIKENESS) > 0):
                likeness = 0.0
                for k in range(colours.shape[1]):
                    likeness += looks[i, k] * colours[j, k]
                value += COLOUR * (max(likeness, LEAST_LIKENESS) - USUAL_LIKENESS)
            if meet and value + OVERLAP > 0:
                odds[i, j] = value
                rows.append(i)
                columns.append(j)
            else:
                odds[i, j] = _ranked(value, track)
    areas = signed_areas(moved, polygons, np.array(rows), np.array(columns))
    for pair, (i, j) in enumerate(zip(rows, columns)):  # noqa: B905
        shared = abs(areas[0, pair])
        iou = shared / (abs(areas[1, pair]) + abs(areas[2, pair]) - shared)
        value = odds[i, j] + OVERLAP * iou
        if tracks[i].label != found[j].label:
            value = value + OTHER_CLASS if iou > 0.01 else 0
        odds[i, j] = _ranked(value, tracks[i])
    return odds


@kernel
def may_start(owners: np.ndarray, found: np.ndarray, overlapping: np.ndarray) -> np.ndarray:
    """Which detections (N,) start a track, given the track of each, or -1."""
    starts = np.zeros(len(found), np.bool_)
    for j, own in enumerate(found):
        starts[j] = owners[j] < 0 and own.score >= FIRST_SCORE and own.kind != NOTHING
    for pair in range(len(overlapping)):
        lesser, better = overlapping[pair, 0], overlapping[pair, 1]
        starts[lesser] = False
        if owners[lesser] >= 0:
            starts[better] = False
    return starts


@kernel
def correct(
    tracks: np.ndarray,
    shapes: np.ndarray,
    looks: np.ndarray,
    found: np.ndarray,
    polygons: np.ndarray,
    colours: np.ndarray,
    owners: np.ndarray,
    step: float,
) -> None:
    """Move each track to its detection, in a frame that is `step` seconds after the last."""
    for j, i in enumerate(owners):
        if i < 0:
            continue
        own, track = found[j], tracks[i]
        place, speed, pp, ps, ss = _predict(track, own.seen)
        error, variance = own.place - place, pp + JITTER**2
        track.place, track.speed = place + pp / variance * error, speed + ps / variance * error
        track.pp, track.ps = pp - pp * pp / variance, ps - pp * ps / variance
        track.ss = ss - ps * ps / variance
        if not track.id and own.score > track.score:
            track.label = own.label
        gain = 1 - np.exp(-step / MEMORY)
        track.size += gain * (own.size - track.size)
        track.score += gain * (own.score - track.score)
        if colours.shape[1]:
            _blend(looks[i], colours[j], 1 - np.exp(-step / COLOUR_MEMORY))
        track.evidence += step * (own.score - DOUBTFUL)
        if own.score > DOUBTFUL:
            track.sure = own.seen
        track.seen, track.centre = own.seen, own.centre
        _copy(polygons[j], 0j, shapes[i])
