"""`predictions.json`, and the log that it is made from.

A COCO file has two lists, and so cannot grow at its end. The log, `predictions.jsonl`, can: its
first line has `info` and `categories`, and each further one is an image's entry with its
`annotations`. A line is whole once it has its newline, so a killed run spoils no earlier one.
"""

import itertools
import json
import math
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import shapely

from ...detections import NO_TRACK, Detections
from ...errors import InputError, Layout, naming, require_layout
from ...files import atomic_path
from ...geometry.rings import ring_boxes, untangle
from ..results import Frame, Result

JSON_NAME, LOG_NAME = 'predictions.json', 'predictions.jsonl'
# Coarser rounding moves some IoUs across a threshold, and the file would not score as the model.
DECIMALS = 4
# This often the log is forced onto the disk. While it is small, the COCO file is then made anew.
SAVE_SECONDS, SMALL_LOG_BYTES = 2.0, 30_000_000
_ANNOTATIONS = b',"annotations":['


class _Head(Layout):
    info: dict[str, Any]
    categories: list[dict[str, Any]]


def _text(value: Any) -> bytes:
    """ASCII with escapes, since pycocotools opens a file in the locale's encoding."""
    return json.dumps(value, separators=(',', ':')).encode()


def metres(row: np.ndarray) -> list[float] | None:
    """A contact or its uncertainty, as a file holds it."""
    return None if np.isnan(row[0]) else row.astype(float).round(3).tolist()


def annotations_of(found: Detections, image_id: Any, first_id: int) -> Iterator[dict[str, Any]]:
    """Each detection's entry in the file."""
    polygons = untangle(found.polygons.astype(float).round(DECIMALS))
    boxes, areas = ring_boxes(polygons), shapely.area(shapely.polygons(polygons)).round(DECIMALS)
    boxes[:, 2:] = (boxes[:, 2:] - boxes[:, :2]).round(DECIMALS)
    for i, polygon in enumerate(polygons):
        annotation = {
            'id': first_id + i,
            'image_id': image_id,
            'category_id': int(found.labels[i]) + 1,
            'score': float(found.scores[i]),
            'bbox': boxes[i].tolist(),
            'area': float(areas[i]),
            'iscrowd': 0,
            'segmentation': [polygon.ravel().tolist()],
        }
        if found.contacts is not None:
            annotation['contact'] = metres(found.contacts[i])
        if found.uncertainties is not None:
            annotation['uncertainty'] = metres(found.uncertainties[i])
        if found.track_ids is not None:
            track = int(found.track_ids[i])
            annotation['track_id'] = None if track == NO_TRACK else track
        yield annotation


def _result(entry: dict[str, Any], classes: Sequence[str]) -> Result:
    """The inverse of `CocoWriter.write`, but for the pixels and the centres."""
    annotations, size = entry.pop('annotations'), (entry.pop('width'), entry.pop('height'))
    del entry['id']
    frame = Frame(None, size, entry.pop('time', None), entry.pop('frame_id', None), record=entry)

    def column(key: str, dtype: type, missing: Any = None) -> Any:
        if not all(key in annotation for annotation in annotations):
            return None
        return np.array([missing if a[key] is None else a[key] for a in annotations], dtype)

    contacts = column('contact', np.float32, [np.nan] * 2)
    ellipses = column('uncertainty', np.float32, [np.nan] * 3)
    found = Detections(
        column('segmentation', np.float32).reshape(len(annotations), -1 if annotations else 3, 2),
        column('score', np.float32),
        column('category_id', np.int64) - 1,
        contacts=None if contacts is None else contacts.reshape(-1, 2),
        track_ids=column('track_id', np.int64, NO_TRACK),
        classes=classes,
        uncertainties=None if ellipses is None else ellipses.reshape(-1, 3),
    )
    return Result(frame, found)


class PredictionLog:
    """Reads the log in a folder."""

    def __init__(self, folder: Path) -> None:
        self.path, self.coco_path = folder / LOG_NAME, folder / JSON_NAME
        with naming(self.path), self.path.open('rb') as file:
            self._head = file.readline()
            require_layout(head := json.loads(self._head), _Head)
        self.info, self._categories = head['info'], head['categories']

    def _lines(self) -> Iterator[tuple[bytes, bytes]]:
        """The text of each image's entry, and that of its annotations without the brackets."""
        with self.path.open('rb') as file:
            for number, line in enumerate(itertools.islice(file, 1, None), 2):
                if not line.endswith(b'\n'):
                    return
                entry, found, annotations = line.partition(_ANNOTATIONS)
                if not (found and entry.startswith(b'{') and annotations.endswith(b']}\n')):
                    raise InputError(f'{self.path}: line {number} is damaged')
                yield entry + b'}', annotations[:-3]

    def __len__(self) -> int:
        return sum(1 for _ in self._lines())

    def entries(self, count: int) -> Iterator[dict[str, Any]]:
        """The first images' entries, without their annotations."""
        return (json.loads(entry) for entry, _ in itertools.islice(self._lines(), count))

    def results(self, count: int) -> Iterator[Result]:
        """The first images' results."""
        classes = [category['name'] for category in self._categories]
        for entry, annotations in itertools.islice(self._lines(), count):
            parsed = msgspec.json.decode(b'[%b]' % annotations)
            yield _result(dict(json.loads(entry), annotations=parsed), classes)

    def cut(self, count: int) -> int:
        """Keep only the first images. Return how many annotations they have."""
        size, total = len(self._head), 0
        for entry, annotations in itertools.islice(self._lines(), count):
            size += len(entry) + len(_ANNOTATIONS) + len(annotations) + 2
            total += annotations.count(b'"image_id":')
        os.truncate(self.path, size)
        return total

    def publish(self, **info: Any) -> None:
        """Write the COCO file, with these changes to its `info`. Memory stays flat."""
        with atomic_path(self.coco_path) as partial, partial.open('wb') as file:
            file.write(b'{"info": %b,\n"licenses": [],\n' % _text(self.info | info))
            file.write(b'"categories": %b' % _text(self._categories))
            for name, part in ((b'annotations', 1), (b'images', 0)):
                file.write(b',\n"%b": [' % name)
                for number, text in enumerate(filter(None, (line[part] for line in self._lines()))):
                    file.write(b'%b\n%b' % (b',' * bool(number), text))
                file.write(b'\n]')
            file.write(b'}\n')


class CocoWriter:
    """Writes both files. Ids count from 1, as annotation tools expect.

    Args:
        info: what the files say of the run.
        kept: go on after this many images of the folder's log, or with 0 start afresh.
        notes: gives the part of `info` that changes as the run goes.

    Attributes:
        images: how many the files hold, as `annotations` is of detections.
    """

    def __init__(
        self,
        folder: Path,
        classes: Sequence[str],
        info: Mapping[str, Any],
        kept: int = 0,
        notes: Callable[[], Mapping[str, Any]] = dict,
    ) -> None:
        if not kept:
            names = [dict(id=i, name=name, supercategory='') for i, name in enumerate(classes, 1)]
            with atomic_path(folder / LOG_NAME) as partial:
                head = dict(info={**info, **notes(), 'complete': False}, categories=names)
                partial.write_bytes(_text(head) + b'\n')
        self._log, self._notes, self._saved = PredictionLog(folder), notes, -math.inf
        self.images, self.annotations = kept, self._log.cut(kept)
        self._file = self._log.path.open('ab')

    def write(self, result: Result) -> None:
        frame, found = result.frame, result.detections
        entry = {'id': self.images + 1, **frame.record}
        if frame.time is not None:
            entry |= dict(frame_id=frame.index, time=round(frame.time, 6))
        entry |= dict(width=frame.size[0], height=frame.size[1])
        annotations = list(annotations_of(found, self.images + 1, self.annotations + 1))
        listed = msgspec.json.encode(annotations)[1:]
        self._file.write(_text(entry)[:-1] + _ANNOTATIONS + listed + b'}\n')
        self._file.flush()
        self.images, self.annotations = self.images + 1, self.annotations + len(found)
        if time.monotonic() > self._saved + SAVE_SECONDS:
            os.fsync(self._file.fileno())
            if self._file.tell() < SMALL_LOG_BYTES or self._saved < 0:
                self._log.publish(**self._notes())
            self._saved = time.monotonic()

    def close(self, complete: bool) -> None:
        self._file.close()
        self._log.publish(**self._notes(), complete=complete)
