"""A rig's outputs: `objects.jsonl`, and a picture of each moment."""

import itertools
import json
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import shapely

from ..detections import NO_TRACK
from ..errors import InputError, naming
from ..files import atomic_path
from ..inference.painting import Mapper, Painter, drawn
from ..inference.writers.coco import SAVE_SECONDS, metres
from ..outputs import RIG_LOG_NAME
from ..pixels import swap_colours
from ..visualization.drawing import draw_captions, track_colour
from .fusing import UNSEEN, Objects, discs
from .rig import Moment, Rig

# Each camera's picture is fitted into this width and height.
TILE = 640, 480


def _entries(moment: Moment, cameras: Sequence[str]) -> Iterator[dict[str, Any]]:
    found = moment.objects
    assert found.contacts is not None and found.uncertainties is not None
    assert found.seen_by is not None
    for i, name in enumerate(found.names.tolist()):
        entry = {'class': name, 'score': float(found.scores[i])}
        entry |= dict(
            position=metres(found.contacts[i]), uncertainty=metres(found.uncertainties[i])
        )
        if found.track_ids is not None:
            entry['track_id'] = None if found.track_ids[i] == NO_TRACK else int(found.track_ids[i])
        entry['seen_by'] = {
            camera: moment.results[camera].detections.polygons[row].astype(float).round(2).tolist()
            for camera, row in zip(cameras, found.seen_by[i], strict=True)
            if row != UNSEEN
        }
        yield entry


def tracked_objects(line: Mapping[str, Any], classes: Sequence[str]) -> Objects:
    """What the tracker needs of a moment's line."""
    entries = [entry for entry in line['objects'] if entry['position']]
    places = np.reshape([entry['position'] for entry in entries], (-1, 2))
    labels = np.array([classes.index(entry['class']) for entry in entries], int)
    return Objects(
        discs(places, labels, classes),
        np.array([entry['score'] for entry in entries], float),
        labels,
        contacts=places,
        track_ids=np.array([entry['track_id'] or NO_TRACK for entry in entries], int),
        classes=classes,
    )


class ObjectLog:
    """The first line says what the run is, and each further one is a moment.

    A line is whole once it has its newline, so a killed run spoils no earlier one.
    """

    def __init__(self, folder: Path) -> None:
        self.path, self._saved = folder / RIG_LOG_NAME, 0.0

    def lines(self) -> Iterator[dict[str, Any]]:
        """The whole ones."""
        with naming(self.path), self.path.open('rb') as file:
            for line in itertools.takewhile(lambda line: line.endswith(b'\n'), file):
                if not isinstance(content := json.loads(line), dict):
                    raise InputError('it is damaged')
                yield content

    def begin(self, info: Mapping[str, Any]) -> None:
        """Start afresh."""
        with atomic_path(self.path) as partial:
            partial.write_text(json.dumps(dict(info=info)) + '\n', encoding='ascii')

    def cut(self, count: int) -> None:
        """Keep only the first moments."""
        with self.path.open('r+b') as file:
            file.truncate(sum(map(len, itertools.islice(file, count + 1))))

    def write(self, moment: Moment, cameras: Sequence[str], digests: Mapping[str, str]) -> None:
        """Add one, with the digests of its image files."""
        files = {name: own.frame.record.get('file_name') for name, own in moment.results.items()}
        objects = list(_entries(moment, cameras))
        line = dict(
            moment=moment.name, time=moment.time, frames=files, digests=digests, objects=objects
        )
        with self.path.open('a', encoding='ascii') as file:
            print(json.dumps(line, separators=(',', ':')), file=file, flush=True)
            if time.monotonic() > self._saved + SAVE_SECONDS:
                os.fsync(file.fileno())
                self._saved = time.monotonic()


class RigPainter:
    """Draws a moment in BGR: its cameras in two rows, and the map beside them."""

    def __init__(self, rig: Rig) -> None:
        self._rig, self._map = rig, Mapper()
        palette = rig.model.settings.palette
        self._painters = {name: Painter(palette, rig.shown_score) for name in rig.predictors}

    def _tile(self, moment: Moment, camera: str) -> np.ndarray:
        tile = np.zeros((*TILE[::-1], 3), np.uint8)
        if result := moment.results.get(camera):
            zoom = np.divide(TILE, result.frame.size).min()
            width, height = np.maximum(np.multiply(result.frame.size, zoom), 1).astype(int).tolist()
            picture = drawn(self._painters[camera](result))
            tile[:height, :width] = cv2.resize(picture, (width, height), None, 0, 0, cv2.INTER_AREA)
        return draw_captions(tile, [((0, TILE[1]), camera)])

    def _lines(self) -> list[np.ndarray]:
        if not (follower := self._rig.follower):
            return []
        from .following import TO_MAP

        shapes = [line.shape for line in follower.regions.lines]
        shapes += [zone.shape.boundary for zone in follower.regions.zones]
        to_metres = np.linalg.inv(TO_MAP)
        return [shapely.get_coordinates(part) @ to_metres for part in shapely.get_parts(shapes)]

    def __call__(self, moment: Moment) -> np.ndarray:
        tiles = [self._tile(moment, camera) for camera in self._rig.predictors]
        tiles += [np.zeros_like(tiles[0])] * (len(tiles) % 2)
        grid = np.vstack([np.hstack(tiles[row::2]) for row in range(2)])
        found, palette = moment.objects, self._rig.model.settings.palette
        colours = [palette[label] for label in found.labels]
        if found.track_ids is not None:
            found = found[found.track_ids > 0]
            colours = list(map(track_colour, np.asarray(found.track_ids).tolist()))
        poses = [pose for own in moment.results.values() if (pose := own.frame.camera.pose)]
        plan = self._map(found, colours, poses, len(grid), moment.time, self._lines())
        return np.hstack([grid, swap_colours(plan)])
