"""A predictions file from any detector, read as the frames of one video."""

import itertools
import marshal
import sqlite3
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from ..datasets.box_fields import KEY, settle_rotated_boxes
from ..datasets.coco_decoding import read_shapes
from ..detections import Detections
from ..errors import InputError, Layout, naming, require_layout
from ..files import check_object_count
from ..geometry.outlines import outlines_to_fixed_rings, outlines_to_rings
from ..inference.results import Frame, Result
from ..pairing import natural_key
from .scanning import scan

Json = dict[str, Any]
Id = int | str
# Where the frames have no times and nothing depends on the rate but the ids.
ASSUMED_FPS = 10.0
# Longer outlines are simplified for tracking, as an overlap costs the square of their length.
MAX_VERTICES = 128


class _Image(Layout):
    id: Id
    file_name: str = ''
    frame_id: int | None = None
    time: float | None = None
    video_id: Id | None = None
    width: float = 0
    height: float = 0


class _Annotation(Layout):
    image_id: Id
    category_id: Id
    score: float = 1
    bbox: list[float] | None = None


class _Category(Layout):
    id: Id
    name: Any


class _Head(Layout):
    categories: list[_Category]


@dataclass(frozen=True, eq=False)
class SavedDetections(Detections):
    """`entries` (n,) holds each one's annotation, marshalled, so that it can be written again."""

    entries: np.ndarray | None = None


def _plain_ring(entry: Json) -> list[Any]:
    """The numbers of an annotation's one short polygon or upright box, or else none."""
    shape, box = entry.get('segmentation'), entry.get('bbox') or []
    if isinstance(shape, list) and len(shape) == 1 and isinstance(ring := shape[0], list):
        return ring if len(ring) in range(6, 2 * MAX_VERTICES + 1, 2) else []
    if shape or len(box) != 4 or 'rotated_box' in entry or 'attributes' in entry:
        return []
    x, y, width, height = box
    return [x, y, x + width, y, x + width, y + height, x, y + height]


def _plain_polygons(entries: list[Json]) -> np.ndarray | None:
    """What most files hold, read without Shapely, which would take longer than tracking."""
    rings = list(map(_plain_ring, entries))
    length = max(map(len, rings), default=6)
    if all(rings):
        with suppress(ValueError, TypeError):
            rows = [ring + ring[-2:] * ((length - len(ring)) // 2) for ring in rings]
            polygons = np.array(rows, float).reshape(len(rings), length // 2, 2)
            return polygons if np.isfinite(polygons).all() else None
    return None


def _rows(key: str, entries: Iterable[Json], row: Callable[[Json], Any]) -> Iterator[Any]:
    for number, entry in enumerate(entries):
        try:
            yield row(entry)
        except InputError as error:
            raise InputError(f'{key}[{number}]: {error}') from error


class Recording:
    """Puts a COCO file's frames in order through a database on disk, so that memory stays flat.

    The order is that of `frame_id`, or else of `time`, or else of the files' names.

    Args:
        fps: frames a second, in the place of the times in the file.
        scratch: the folder for the database. The default is the system's.

    Attributes:
        head: all the file's keys but `images` and `annotations`, of which `info` is one.
        classes: its categories' names, and `category_ids` their ids.
        length: how many frames it has.
        timed: whether the times are known. If not, the frames come at `ASSUMED_FPS`.
        last_id: the highest whole number that is an annotation's id.
    """

    def __init__(
        self, path: str | Path, fps: float | None = None, scratch: Path | None = None
    ) -> None:
        self.path, self.head, self.last_id = Path(path), dict[str, Any](), 0
        self._most_turned: list[Json] = []  # It shows whether the angles can be radians.
        with ExitStack() as stack:
            folder = stack.enter_context(tempfile.TemporaryDirectory('', '.partial-', scratch))
            self._db = stack.enter_context(closing(sqlite3.connect(Path(folder, 'frames.db'))))
            try:
                with naming(path):
                    self._load()
                    self._check(fps)
            except sqlite3.OperationalError as error:
                raise OSError(f'{folder}: {error}') from error
            self.close = stack.pop_all().close

    def _image_row(self, entry: Json) -> tuple[Any, ...]:
        require_layout(entry, _Image)
        name = ascii(natural_key(entry.get('file_name', '')))
        order = entry.get('frame_id'), entry.get('time'), name
        return ascii(entry['id']), *order, ascii(entry.get('video_id')), marshal.dumps(entry)

    def _annotation_row(self, entry: Json) -> tuple[Any, ...]:
        require_layout(entry, _Annotation)
        if isinstance(own := entry.get('id'), int):
            self.last_id = max(self.last_id, own)
        if len(entry.get('bbox') or ()) == 5:
            self._most_turned = [max([entry, *self._most_turned], key=lambda e: abs(e['bbox'][4]))]
        return ascii(entry['image_id']), marshal.dumps(entry)

    def _load(self) -> None:
        self._db.executescript(
            'PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;'
            'CREATE TABLE images (id, frame, time, name, video, entry);'
            'CREATE TABLE annotations (image, entry);'
        )
        tables = dict(
            images=(self._image_row, 'INSERT INTO images VALUES (?, ?, ?, ?, ?, ?)'),
            annotations=(self._annotation_row, 'INSERT INTO annotations VALUES (?, ?)'),
        )
        with self.path.open(encoding='utf-8-sig') as file:
            for key, pairs in itertools.groupby(scan(file, tables), lambda pair: pair[0]):
                values = (value for _, value in pairs)
                if key in tables:
                    row, insert = tables[key]
                    self._db.executemany(insert, _rows(key, values, row))
                else:
                    *_, self.head[key] = values
        self._db.execute('CREATE INDEX by_image ON annotations (image)')

    def _refuse(self, query: str, message: str) -> None:
        if row := self._db.execute(f'{query} LIMIT 1').fetchone():
            raise InputError(message.format(*row))

    def _check(self, fps: float | None) -> None:
        require_layout(self.head, _Head)
        categories, info = self.head['categories'], self.head.get('info')
        self.info: Json = info if isinstance(info, dict) else {}
        self.classes = tuple(str(category['name']) for category in categories)
        self.category_ids = [category['id'] for category in categories]
        self._labels = {key: label for label, key in enumerate(self.category_ids)}
        self.length, numbered, timed, videos = self._db.execute(
            'SELECT count(*), count(frame), count(time), count(DISTINCT video) FROM images'
        ).fetchone()
        if not self.length:
            raise InputError('it lists no images')
        if videos > 1:
            raise InputError(f'it holds {videos} videos, by their video_id: give each its own file')
        for key, count in (('frame_id', numbered), ('time', timed)):
            if 0 < count < self.length:
                raise InputError(f'only {count} of its {self.length} images have a {key}')
        for column, key in (('id', 'id'), ('frame', 'frame_id')):
            repeated = f'SELECT {column} FROM images GROUP BY 1 HAVING count({column}) > 1'
            self._refuse(repeated, f'several images have the {key} {{}}')
        if timed and numbered and not fps:
            pairs = 'SELECT frame, time < lag(time) OVER (ORDER BY frame) AS back FROM images'
            message = 'time must go forward, and goes back at the frame_id {}'
            self._refuse(f'SELECT frame FROM ({pairs}) WHERE back', message)
        orphans = 'SELECT image FROM annotations WHERE image NOT IN (SELECT id FROM images)'
        self._refuse(orphans, 'an annotation is of the image {}, which is not listed')
        self.timed, self._fps = bool(timed or fps), fps or (None if timed else ASSUMED_FPS)

    def _polygons(self, entries: list[Json], size: tuple[int, int]) -> np.ndarray:
        if (polygons := _plain_polygons(entries)) is not None:
            return polygons
        content = {key: self.head[key] for key in self.head.keys() & {KEY}}
        content['annotations'] = entries + self._most_turned
        names = [f'annotation {entry.get("id")}' for entry in entries]
        outlines, _ = read_shapes(settle_rotated_boxes(content)[: len(entries)], names, size, [])
        if shapely.get_num_coordinates(outlines).max() < MAX_VERTICES:
            return outlines_to_rings(outlines)
        return outlines_to_fixed_rings(outlines, MAX_VERTICES)

    def _detections(self, packed: list[bytes], size: tuple[int, int]) -> SavedDetections:
        check_object_count(len(packed))
        entries = list(map(marshal.loads, packed))
        for entry in entries:
            if entry['category_id'] not in self._labels:
                raise InputError(f'no category has the id {entry["category_id"]!r}')
            if not 0 <= entry.get('score', 1) <= 1:
                raise InputError(f'a score must be from 0 to 1, got {entry["score"]}')
        return SavedDetections(
            self._polygons(entries, size),
            np.array([entry.get('score', 1) for entry in entries], float),
            np.array([self._labels[entry['category_id']] for entry in entries], np.int64),
            classes=self.classes,
            entries=np.array(packed, object),
        )

    def results(self) -> Iterator[Result]:
        """Each frame's objects. Its `record` is its entry in the file."""
        query = 'SELECT entry FROM annotations WHERE image = ? ORDER BY rowid'
        images = self._db.execute('SELECT id, entry FROM images ORDER BY frame, time, name, rowid')
        for place, (key, packed) in enumerate(images):
            image = marshal.loads(packed)
            index = place if image.get('frame_id') is None else image['frame_id']
            time = index / self._fps if self._fps else image['time']
            size = round(image.get('width', 0)), round(image.get('height', 0))
            entries = [entry for (entry,) in self._db.execute(query, (key,))]
            with naming(f'{self.path}: image {key}'):
                found = self._detections(entries, size)
            yield Result(Frame(None, size, time, index, self.path, image), found)
