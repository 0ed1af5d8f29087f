"""DOTA's rows: four corners in pixels, the class's name, and whether the object is difficult."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np

from ...datasets.boxes import Box
from ...datasets.coco_file import IGNORE_CLASS
from ...errors import InputError, naming
from ...files import check_object_count
from ...geometry.outlines import rings_to_outlines
from ...pairing import fold
from .source import Json, Source, encode_objects, read_rows

FOLDER = 'labelTxt'
_HEADER = re.compile(r'\s*(imagesource|gsd|acquisition dates)\s*:', re.IGNORECASE)
_ROW = re.compile(r'\s*((?:[-+.\d][-+.\de]*\s+){8})(\S.*?)(?:\s+([012]))?\s*', re.IGNORECASE)
_NUMBERS = re.compile(r'[-+.\d][-+.\de]*|nan|inf', re.IGNORECASE)
_MAX_ROW = 1000


def is_dota(path: Path) -> bool:
    """By its folder, or by a first row that no YOLO file could have."""
    with suppress(InputError, OSError):  # Reading its objects will name the file.
        for _, row in read_rows(path)[:1]:
            found = len(row) < _MAX_ROW and _ROW.fullmatch(row)
            if _HEADER.match(row) or (found and not _NUMBERS.fullmatch(found[2].split()[0])):
                return True
    return fold(FOLDER) in map(fold, path.parts[-3:-1])


def _parse_row(row: str, names: Mapping[int, str]) -> tuple[str, np.ndarray]:
    if not (found := len(row) < _MAX_ROW and _ROW.fullmatch(row)):
        raise InputError("expected DOTA's x1 y1 x2 y2 x3 y3 x4 y4, a class, and perhaps 0 or 1")
    corners, name, difficult = found.groups()
    if name.isdecimal() and name not in names.values():
        name = names.get(int(name), name)
    points = np.array(corners.split(), float).reshape(4, 2)
    if points.any() and np.abs(points).max() < 1.5:
        raise InputError(
            "DOTA's corners are pixels, and these look like shares of the image's sides"
        )
    return name if difficult in (None, '0') else IGNORE_CLASS, points


def read_dota_objects(
    path: Path, size: tuple[int, int], names: Mapping[int, str], as_shapes: bool, source: Source
) -> list[tuple[str, Json]]:
    """The objects in a label file, as rotated boxes or, with `as_shapes`, as they are drawn."""
    rows = [(number, row) for number, row in read_rows(path) if not _HEADER.match(row)]
    check_object_count(len(rows))
    rings, objects, boxes = [], [], []
    for number, row in rows:
        with naming(f'line {number}'):
            name, corners = _parse_row(row, names)
            box = Box.around(corners, rotated=True)
        if name == IGNORE_CLASS:
            source.remark('difficult object, made an ignore region', [f'{path}: line {number}'])
        rings.append([corners])
        boxes.append(None if as_shapes else box)
        objects.append((name, f'{path}: line {number} ({name})'))
    return encode_objects(rings_to_outlines(rings), objects, size, source, boxes)
