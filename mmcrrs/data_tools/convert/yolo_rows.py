"""The rows of a YOLO label file, and how to tell outlines from other tasks' rows."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import shapely

from ...datasets.boxes import Box
from ...datasets.records import parse_ring
from ...errors import InputError, naming
from ...files import MAX_VERTICES, check_object_count
from ...geometry.outlines import rings_to_outlines
from .source import Json, Source, encode_objects, read_text

# Coordinates are shares of the image's sides. Farther than this outside it, they must be pixels.
MARGIN = 0.5
# How far a box may reach out of its image, or a keypoint out of its box, in those shares.
SLACK = 0.02
MAX_ROWS_JUDGED = 2000


def _rows(path: Path) -> list[tuple[int, str]]:
    return [(n, row) for n, row in enumerate(read_text(path).splitlines(), 1) if row.strip()]


def _numbers(row: str) -> list[float]:
    words = row.split(maxsplit=2 * MAX_VERTICES + 1)
    if len(words) > 2 * MAX_VERTICES + 1:
        raise InputError(f'an outline has more vertices than the limit, {MAX_VERTICES:,}')
    try:
        return [float(word) for word in words]
    except ValueError as error:
        raise InputError(f'expected numbers between spaces: {error}') from error


def _parse_row(row: str, names: dict[int, str]) -> tuple[str, np.ndarray]:
    """A row's class and its ring (V, 2), or its centre and size, in shares of the image."""
    label, *values = _numbers(row)
    if label not in names:
        raise InputError(f'the class {label:g} is not among the {len(names)} names')
    if len(values) % 2:
        raise InputError(
            f'expected a class and x y pairs, got {len(values)} numbers after it. A confidence, '
            'a track id or keypoints cannot be used'
        )
    ring = parse_ring(values)
    if not (np.abs(ring - 0.5) <= 0.5 + MARGIN).all():
        raise InputError("coordinates must be shares of the image's width and height, from 0 to 1")
    return names[int(label)], ring


def read_objects(
    path: Path, size: tuple[int, int], names: dict[int, str], kinds: dict[int, str], source: Source
) -> list[tuple[str, Json]]:
    """The objects in a label file. `kinds` is from `box_kinds`, or empty to mark no box."""
    rows = _rows(path)
    check_object_count(len(rows))
    rings, objects, boxes, seen = [], [], [], set()
    for number, row in rows:
        with naming(f'line {number}'):
            name, ring = _parse_row(row, names)
        place = f'{path}: line {number} ({name})'
        if (name, ring.tobytes()) in seen:
            source.remark('repeated row, read once', [place])
            continue
        seen.add((name, ring.tobytes()))
        kind, ring = kinds.get(len(ring)), ring * size
        ring = np.round(Box(*ring.ravel()).corners if len(ring) == 2 else ring, 4)
        rings.append([ring])
        boxes.append(Box.around(ring, kind == 'rotated') if kind else None)
        objects.append((name, place))
    return encode_objects(rings_to_outlines(rings), objects, size, source, boxes)


def _all_rows(files: Sequence[Path]) -> Iterator[list[float]]:
    for path in files:
        with suppress(InputError, OSError):  # Reading its objects will name the file.
            yield from (_numbers(row)[1:] for _, row in _rows(path))


def box_kinds(files: Sequence[Path]) -> dict[int, str]:
    """The kind of box that a row of so many pairs is, if it is one.

    An oriented box is written as four corners. Those are boxes if no row has more, and if they are
    rectangles, which in shares of an image's sides are parallelograms.
    """
    quads = []
    for row in _all_rows(files):
        if len(row) == 8 or (len(row) == 10 and row[:2] == row[8:]):
            quads.append(row[:8])
        elif len(row) != 4:
            return {2: 'upright'}
    a, b, c, d = np.reshape(quads, (-1, 4, 2)).transpose(1, 0, 2)
    slack = SLACK * np.maximum(np.abs(a - c), np.abs(b - d)).max(1)
    # Boxes that were cut at the image's edge are no longer rectangles.
    if not quads or (np.abs(a + c - b - d).max(1) <= slack).mean() < 0.7:
        return {2: 'upright'}
    kind = 'upright' if (np.abs(a - b).min(1) < 1e-6).all() else 'rotated'
    return {2: 'upright', 4: kind, 5: kind}


def _even_rows(files: Sequence[Path]) -> np.ndarray | None:
    """The first rows (n, numbers) less their classes, if they all have one length."""
    rows: list[list[float]] = []
    for row in _all_rows(files):
        if rows and len(row) != len(rows[0]):
            return None
        rows.append(row)
        if len(rows) == MAX_ROWS_JUDGED:
            break
    return np.array(rows) if rows and np.isfinite(rows).all() else None


def _in_box(points: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Whether points (n, K, 2) lie in the box that each row (n, numbers) would start with."""
    return (np.abs(points - rows[:, None, :2]) <= rows[:, None, 2:4] / 2 + SLACK).all(2)


def _are_poses(rows: np.ndarray, step: int) -> bool:
    """Whether rows are a box and keypoints of `step` numbers: x, y and perhaps a visibility."""
    if (rows.shape[1] - 4) % step:
        return False
    points = rows[:, 4:].reshape(len(rows), -1, step)
    if step == 3 and np.isin(points[..., 2], (0, 1, 2)).all() and (points[..., 2] == 2).any():
        return True
    absent = (points[..., :2] == 0).all(2)
    if (_in_box(points[..., :2], rows) | absent).mean() < 0.9:
        return False
    if rows.shape[1] % 2:
        return True
    # A small outline also lies in the "box" of its first two vertices. But then so does the
    # second vertex, and the outline does not cross itself.
    crossed = ~shapely.is_simple(shapely.linearrings(rows.reshape(len(rows), -1, 2)))
    return bool((crossed | ~_in_box(rows[:, None, 2:4], rows)[:, 0]).mean() >= 0.5)


def other_task(files: Sequence[Path]) -> str | None:
    """What the rows hold, if they all start with a box and go on with something else."""
    rows = _even_rows(files)
    if rows is None or rows.shape[1] < 6:
        return None
    fits = (np.abs(rows[:, :2] - 0.5) + rows[:, 2:4] / 2 <= 0.5 + SLACK).all(1)
    if fits.mean() < 0.9:
        return None
    if rows.shape[1] == 6 and ((rows[:, 4:] % 1 == 0).all(0) & rows[:, 4:].any(0)).any():
        return 'a box with a confidence and a track id'
    return 'a box with pose keypoints' if _are_poses(rows, 3) or _are_poses(rows, 2) else None
