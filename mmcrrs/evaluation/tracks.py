"""Tracks against truth with ids: a MOTChallenge file, or a COCO file such as CEPDOF's."""

import logging
import marshal
from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy

from ..datasets.coco_decoding import read_shapes
from ..datasets.coco_file import CocoFile, Json
from ..errors import InputError, naming
from ..geometry.outlines import outlines_to_rings
from ..geometry.rings import boxes_meet, enclosed, ring_boxes, ring_iou
from ..inference.stages import labels_of
from ..tables import format_table
from ..tracking.mot import read_mot
from ..tracking.people import are_people
from ..tracking.recording import Recording
from .identity import Comparison, track_scores

# Since MOT16 a row has nine values, of which the eighth is a class. These may be tracked or not:
# a person on a vehicle, a static person, a distractor and a reflection.
PEDESTRIAN, DISTRACTORS = 1, (2, 7, 8, 12)
ID_KEYS = ('track_id', 'person_id', 'instance_id')
logger = logging.getLogger('mmcrrs')


class Objects(NamedTuple):
    """One frame's rings (n, V, 2), with their ids and classes."""

    rings: np.ndarray
    ids: Sequence[Hashable]
    labels: np.ndarray | int = 0


class TrackMetric:
    """Takes a video's frames, in any order, and gives its HOTA and IDF1."""

    def __init__(self) -> None:
        self._numbers: tuple[dict[Any, int], ...] = {}, {}
        self._ids: tuple[list[int], ...] = [], []
        self._repeats = 0
        self._pairs = [(*np.zeros((3, 0), int), np.zeros(0))]

    def add(
        self, true: Objects, found: Objects, iou: np.ndarray, scored: np.ndarray, excusing: Any
    ) -> None:
        """Add a frame, given the IoU (T, F) of its objects.

        Args:
            scored: which (T,) of the true objects count.
            excusing: which (T,) of them take the found object that matches them out of the score.
        """
        iou = iou * (np.reshape(true.labels, (-1, 1)) == found.labels)
        near = np.where(iou >= 0.5, iou, 0)
        rows, columns = scipy.optimize.linear_sum_assignment(near, maximize=True)
        kept = np.ones(len(found.ids), bool)
        kept[columns] = ~(excusing[rows] & (near[rows, columns] > 0))
        iou = iou[scored][:, kept]
        rows, columns = np.nonzero(iou > 1e-9)
        frame = np.full(len(rows), len(self._pairs))
        places = rows + len(self._ids[0]), columns + len(self._ids[1])
        self._pairs.append((frame, *places, iou[rows, columns]))
        for side, (own, wanted) in enumerate(((true, scored), (found, kept))):
            labels = np.broadcast_to(own.labels, len(own.ids)).tolist()
            keys = [(labels[i], own.ids[i]) for i in np.flatnonzero(wanted).tolist()]
            if len(set(keys)) < len(keys):
                if own is found:
                    raise InputError('two predicted objects have the same id')
                self._repeats += 1  # WEPDTOF's labels do this.
            numbers = self._numbers[side]
            self._ids[side].extend(numbers.setdefault(key, len(numbers)) for key in keys)

    def comparison(self) -> Comparison:
        """What `track_scores` takes, which can also combine several videos."""
        ids = (np.array(own, int) for own in self._ids)
        return Comparison(*ids, *map(np.concatenate, zip(*self._pairs, strict=True)))

    def scores(self) -> dict[str, float]:
        """The scores, and the numbers of predicted and true ids."""
        true, found = map(len, self._numbers)
        if self._repeats:
            logger.warning(f'In {self._repeats} frame(s), two true objects have the same id.')
        scores = dict(track_scores([self.comparison()]), ids=found, true_ids=true)
        return {f'tracks/{name}': value for name, value in scores.items()}


def format_scores(scores: dict[str, float]) -> str:
    """A table of `TrackMetric.scores`."""
    cells = [f'{value:.3f}' if isinstance(value, float) else value for value in scores.values()]
    return format_table([name.removeprefix('tracks/') for name in scores], [cells])


def all_iou(true: np.ndarray, found: np.ndarray, kinds: Sequence[str | None]) -> np.ndarray:
    """The IoU (T, F) of rings. Against a true box of some kind, a ring is its own such box."""
    iou = np.zeros((len(true), len(found)))
    for kind in set(kinds) if len(found) else ():
        rings, own = enclosed(found, kind), np.array([other == kind for other in kinds])
        pairs = np.nonzero(boxes_meet(ring_boxes(true), ring_boxes(rings)) & own[:, None])
        iou[pairs] = ring_iou(true, rings, *pairs)
    return iou


def _by_frame(rows: np.ndarray) -> dict[int, np.ndarray]:
    frames, starts = np.unique(rows[:, 0].astype(int), return_index=True)
    return dict(zip(frames.tolist(), np.split(rows, starts)[1:], strict=True))


def _boxes(rows: np.ndarray) -> Objects:
    corners = np.stack([rows[:, 2:4], rows[:, 2:4] + rows[:, 4:6]], 1)
    return Objects(enclosed(corners, 'upright'), rows[:, 1].tolist())


def _saved_tracks(path: Path, classes: Collection[str] | None) -> dict[int, Objects]:
    """The tracked objects of each frame, by its number from 1."""
    frames, has_ids = {}, False
    with closing(Recording(path)) as recording:
        wanted = np.flatnonzero(are_people(recording.classes) | (len(recording.classes) == 1))
        if classes:
            wanted = np.array(labels_of(classes, recording.classes))
        if not len(wanted):
            raise InputError(f'{path}: none of {list(recording.classes)} is people: pass --classes')
        for result in recording.results():
            found = result.detections[np.isin(result.detections.labels, wanted)]
            entries = list(map(marshal.loads, found.columns()['entries']))
            has_ids = has_ids or any('track_id' in entry for entry in entries)
            with naming(path):
                ids = list(map(track_of, entries))
            own = [i for i, track in enumerate(ids) if track is not None]
            rings = enclosed(found.polygons[own], 'upright')
            frames[(result.frame.index or 0) + 1] = Objects(rings, [ids[i] for i in own])
    if not has_ids:
        raise InputError(f'{path}: it has no track_id: add them with track.py')
    return frames


def score_against_mot(
    predictions: Path, truth: Path, classes: Collection[str] | None, only_listed: bool
) -> dict[str, float]:
    """The scores of a COCO or a MOTChallenge file, by upright boxes. See `score_predictions`."""
    table, metric = read_mot(truth), TrackMetric()
    if not (true := _by_frame(table)):
        raise InputError(f'{truth}: it has no rows')
    if predictions.suffix.lower() == '.txt':
        found = {frame: _boxes(rows) for frame, rows in _by_frame(read_mot(predictions)).items()}
        if (last := max(found, default=0)) < max(true):
            logger.warning(
                f'{predictions} ends at frame {last}, and the truth at {max(true)}. The objects in '
                'between count as missed.'
            )
        found = dict.fromkeys(true, _boxes(table[:0])) | found
    else:
        found = _saved_tracks(predictions, classes)
    if (missing := sorted(true.keys() - found.keys())) and not only_listed:
        raise InputError(
            f'{predictions}: it does not list {len(missing)} of the annotated frames, first that '
            f'with the frame_id {missing[0] - 1}. To score the rest, pass --only-listed.'
        )
    for frame, objects in found.items():
        rows = true.get(frame, table[:0])
        kinds = rows[:, 7] if rows.shape[1] in (8, 9) else np.full(len(rows), PEDESTRIAN)
        scored = np.isin(kinds, (PEDESTRIAN, -1)) & (rows[:, 6:7] != 0).all(1)
        boxes = _boxes(rows)
        iou = all_iou(boxes.rings, objects.rings, [None] * len(rows))
        with naming(f'{predictions} against {truth}: frame {frame}'):
            metric.add(boxes, objects, iou, scored, np.isin(kinds, DISTRACTORS))
    return metric.scores()


def track_of(entry: Json) -> Hashable:
    """An annotation's id in time, if it has one. CVAT keeps it among the `attributes`."""
    attributes = entry.get('attributes')
    keys = entry | attributes if isinstance(attributes, dict) else entry
    track = next((keys[key] for key in ID_KEYS if keys.get(key) is not None), None)
    if not isinstance(track, int | float | str | None):
        raise InputError(f'annotation {entry.get("id")}: an id is a number or text, got {track!r}')
    return None if track == -1 else track


class CocoTracks:
    """Scores tracks image by image against a COCO file, for these classes.

    A crowd, an ignore region or an object without an id need not be tracked, but may be.
    """

    def __init__(self, truth: CocoFile, classes: Sequence[str]) -> None:
        self.metric, self._path = TrackMetric(), truth.path
        self._videos = {image['id']: str(image.get('video_id')) for image in truth.images}
        self._images: dict[Any, list[tuple[Json, int, bool]]] = defaultdict(list)
        for entry, ignored in zip(truth.annotations, truth.ignored(), strict=True):
            if (name := truth.names[entry['category_id']]) in classes:
                self._images[entry['image_id']].append((entry, classes.index(name), ignored))

    def add(self, sample: Json, entries: Sequence[Json]) -> None:
        """Add an image as `PolygonMetric` gets it, with the annotations of its detections."""
        own, video = self._images[sample['img_id']], self._videos[sample['img_id']]
        true, pred = [entry for entry, *_ in own], sample['pred_instances']
        with naming(f'against {self._path}: image {sample["img_id"]!r}'):
            size, names = sample['ori_shape'][::-1], [f'annotation {e.get("id")}' for e in true]
            outlines, extras = read_shapes(true, names, size, [])
            ids, tracks = ([(video, track_of(e)) for e in side] for side in (true, entries))
            tracked = [i for i, (_, track) in enumerate(tracks) if track is not None]
            rings, labels = pred['polygons'][tracked], pred['labels'][tracked]
            found = Objects(rings, [tracks[i] for i in tracked], labels)
            truth = Objects(outlines_to_rings(outlines), ids, np.array([row[1] for row in own]))
            kinds = [None if 'box' in extra else extra.get('box_kind') for extra in extras]
            free = np.array([row[2] or track_of(row[0]) is None for row in own], bool)
            self.metric.add(truth, found, all_iou(truth.rings, rings, kinds), ~free, free)
