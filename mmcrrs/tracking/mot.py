"""Tracks in MOTChallenge's format: frame, id, left, top, width, height, score and three more."""

import csv
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from ..errors import InputError, naming
from ..inference.results import Result
from .plan import MOT_NAME


def read_mot(path: str | Path) -> np.ndarray:
    """A file's rows (n, 6 to 10), in the order of their frames, which count from 1."""
    rows: list[list[float]] = []
    with naming(path), open(path, encoding='utf-8-sig', newline='') as file:
        for number, line in enumerate(file, 1):
            if not (line := line.replace('"', '').strip().rstrip(',;')):
                continue
            with naming(f'line {number}'):
                row = list(map(float, re.split(r'\s*[,;]\s*|\s+', line)))
                if not 6 <= len(row) <= 10 or (rows and len(row) != len(rows[0])):
                    raise InputError(
                        f'it has {len(row)} values. Each line needs frame, id, left, top, width '
                        'and height, and as many values as the first.'
                    )
                if not all(abs(value) < 1e15 for value in row) or min(row[4:6]) < 0:
                    raise InputError('a value is not finite, or a width or height is below 0')
                if row[0] < 1 or row[0] % 1 or row[1] % 1:
                    raise InputError('a frame and an id are whole numbers, and frames count from 1')
                if len(row) in (8, 9) and row[7] % 1:
                    raise InputError('of nine values the eighth is a class, and so a whole number')
            rows.append(row)
    table = np.array(rows) if rows else np.zeros((0, 10))
    return table[np.argsort(table[:, 0], kind='stable')]


class MotWriter:
    """Writes the upright box of each tracked object. The format has no classes.

    Args:
        earlier: the results of a run that this one goes on from.
    """

    def __init__(self, folder: Path, earlier: Iterable[Result] = ()) -> None:
        self._file = (folder / MOT_NAME).open('w', encoding='ascii', newline='')
        for result in earlier:
            self.write(result)

    def write(self, result: Result) -> None:
        found, frame = result.detections, (result.frame.index or 0) + 1
        assert found.track_ids is not None
        boxes = found.bboxes.astype(float)
        values = np.c_[boxes[:, :2], boxes[:, 2:] - boxes[:, :2], found.scores].round(3)
        csv.writer(self._file, lineterminator='\n').writerows(
            (frame, track, *row, -1, -1, -1)
            for track, row in zip(found.track_ids.tolist(), values.tolist(), strict=True)
            if track > 0
        )
        self._file.flush()

    def close(self, complete: bool) -> None:
        self._file.close()
