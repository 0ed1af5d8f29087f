"""The rows of a YOLO label file, and how to tell outlines from other tasks' rows."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely

from ...datasets.box_fields import could_be_radians
from ...datasets.boxes import Box
from ...datasets.records import parse_ring
from ...errors import InputError, naming
from ...files import MAX_VERTICES, check_object_count
from ...geometry.outlines import rings_to_outlines
from .source import Json, Source, encode_objects, read_rows

# Coordinates are shares of the image's sides. Farther than this outside it, they must be pixels.
MARGIN = 0.5
# How far a box may reach out of its image, or a keypoint out of its box, in those shares.
SLACK = 0.02
MAX_ROWS_JUDGED = 2000
ANGLE_UNITS = {'degrees': 1.0, 'radians': float(np.degrees(1))}


class RowForms(NamedTuple):
    """What a dataset's rows mean.

    Attributes:
        kinds: from `box_kinds`, or empty to mark no box.
        angles: the unit of a number that follows a box, if it is an angle.
    """

    kinds: dict[int, str]
    angles: str | None


def _numbers(row: str) -> list[float]:
    words = row.split(maxsplit=2 * MAX_VERTICES + 1)
    if len(words) > 2 * MAX_VERTICES + 1:
        raise InputError(f'an outline has more vertices than the limit, {MAX_VERTICES:,}')
    try:
        return [float(word) for word in words]
    except ValueError as error:
        raise InputError(f'expected numbers between spaces: {error}') from error


def _parse_row(
    row: str, names: dict[int, str], angles: str | None
) -> tuple[str, np.ndarray, float | None]:
    """A row's class; its ring (V, 2), or centre and size, in shares of the image; and its turn."""
    label, *values = _numbers(row)
    turn = values.pop() * ANGLE_UNITS[angles] if angles and len(values) == 5 else None
    if turn is not None and not abs(turn) <= 361:
        raise InputError(f'its last number is not an angle in {angles}')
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
    return names[int(label)], ring, turn


def read_objects(
    path: Path,
    size: tuple[int, int],
    names: dict[int, str],
    forms: RowForms,
    model: str | None,
    source: Source,
) -> list[tuple[str, Json]]:
    """The objects in a label file. `model` is the one that wrote it, if any did."""
    rows = read_rows(path)
    check_object_count(len(rows))
    rings, objects, boxes, seen = [], [], [], set()
    for number, row in rows:
        with naming(f'line {number}'):
            name, ring, turn = _parse_row(row, names, forms.angles)
        place = f'{path}: line {number} ({name})'
        if (name, ring.tobytes(), turn) in seen:
            source.remark('repeated row, read once', [place])
            continue
        seen.add((name, ring.tobytes(), turn))
        kind, ring = forms.kinds.get(len(ring)), ring * size
        ring = np.round(Box._make([*ring.ravel(), turn]).corners if len(ring) == 2 else ring, 4)
        rings.append([ring])
        boxes.append(Box.around(ring, kind == 'rotated' or turn is not None) if kind else None)
        objects.append((name, place))
    models = [model] * len(objects)
    return encode_objects(rings_to_outlines(rings), objects, size, source, boxes, models)


def _all_rows(files: Sequence[Path]) -> Iterator[list[float]]:
    for path in files:
        with suppress(InputError, OSError):  # Reading its objects will name the file.
            yield from (_numbers(row)[1:] for _, row in read_rows(path))


def box_kinds(files: Sequence[Path]) -> dict[int, str]:
    """The kind of box that a row of so many pairs is, if it is one.

    An oriented box is written as four corners. Those are boxes if no row has more, and if they are
    rectangles, which in shares of an image's sides are parallelograms.
    """
    quads = []
    for row in _all_rows(files):
        if len(row) == 8 or (len(row) == 10 and row[:2] == row[8:]):
            quads.append(row[:8])
        elif len(row) not in (4, 5):
            return {2: 'upright'}
    a, b, c, d = np.reshape(quads, (-1, 4, 2)).transpose(1, 0, 2)
    slack = SLACK * np.maximum(np.abs(a - c), np.abs(b - d)).max(1)
    # Boxes that were cut at the image's edge are no longer rectangles.
    if not quads or (np.abs(a + c - b - d).max(1) <= slack).mean() < 0.7:
        return {2: 'upright'}
    kind = 'upright' if (np.abs(a - b).min(1) < 1e-6).all() else 'rotated'
    return {2: 'upright', 4: kind, 5: kind}


def angle_unit(files: Sequence[Path]) -> str | None:
    """The unit of the number that follows a box, if rows have one. It may be no angle at all."""
    by_file = [[row[4] for row in _all_rows([path]) if len(row) == 5] for path in files]
    values = np.array([value for own in by_file for value in own])
    if not len(values := values[np.isfinite(values)]) or np.abs(values).max() > 360:
        return None
    is_whole, repeats = (values % 1 == 0).all(), any(len(set(own)) < len(own) for own in by_file)
    if values.min() >= 0 and values.max() <= 1:
        other = 'A confidence, a track id'
    elif is_whole and values.min() >= -1 and not (repeats and values.min() >= 0):
        other = 'A track id'  # No image has one twice, but for the -1 that stands for none.
    else:
        return 'radians' if could_be_radians(values) and not is_whole else 'degrees'
    path = next(path for path, own in zip(files, by_file, strict=True) if own)
    raise InputError(
        f'{path}: its rows hold a box and one more number, such as {values[0]:g}. {other} or an '
        "oriented box's angle would look like that. If it is a clockwise angle, pass --angles "
        'degrees or --angles radians. Otherwise remove that column'
    )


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
