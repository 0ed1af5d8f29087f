"""The files of a count: `events.csv`, `summary.csv` and `dwell.png`."""

import csv
import io
import math
import os
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from ..inference.results import Result
from .counting import ENTER, EXIT, Counts, Event, directions
from .dwelling import DwellMap
from .plan import DWELL_NAME, EVENTS_NAME, INTERVAL, SUMMARY_NAME, Totals
from .summary import COLUMNS, Summary

EVENT_COLUMNS = ('time', 'track', 'class', 'region', 'event')
# This often, in seconds by the clock, the present interval and the picture are brought up to date.
SUMMARY_SECONDS, PICTURE_SECONDS = 2, 60


def as_text(cell: Any) -> Any:
    """A name that a spreadsheet would take for a formula or a number gains an apostrophe."""
    if not isinstance(cell, str) or not cell:
        return cell
    return cell if cell[0].isalnum() and any(map(str.isalpha, cell)) else f"'{cell}"


class _Table:
    """A CSV file that others can read while it grows.

    It is written over the old one, so whoever follows a resumed run's file sees no row twice.
    """

    def __init__(self, path: Path, columns: Sequence[str]) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        self._file = path.open('r+b', buffering=0)
        self.add([columns])

    def add(self, rows: Iterable[Sequence[Any]]) -> int:
        text = io.StringIO()
        csv.writer(text).writerows([as_text(cell) for cell in row] for row in rows)
        return self._file.write(text.getvalue().encode(errors='backslashreplace'))

    def end_with(self, rows: Iterable[Sequence[Any]]) -> None:
        """Let the file end with these rows, until more are added in their place."""
        size = self.add(rows)
        self._file.truncate()
        self._file.seek(-size, os.SEEK_CUR)

    def close(self) -> None:
        self._file.close()


class CountWriter:
    """Writes what a `Counter` finds, as it happens. It touches no file before the first result.

    Args:
        interval: the seconds that a row of the summary covers.
        picture: also write the dwell picture.
    """

    def __init__(
        self, folder: str | Path, interval: float = INTERVAL, picture: bool = True
    ) -> None:
        self._folder, self._summary = Path(folder), Summary(interval)
        self._dwell = DwellMap() if picture else None
        self._last: Counts | None = None
        self._saved = self._drawn = -math.inf

    def _add(self, events: list[Event], settled: float) -> None:
        if events:
            self._events.add((round(event.time, 3), *event[1:]) for event in events)
            self._summary.add(events)
        if rows := self._summary.settle(settled):
            self._rows.add(rows)
            self._saved = -math.inf

    def recall(self, result: Result) -> None:
        """Take a frame of an earlier run, whose rows the files may hold already."""
        counts: Counts = result.extras['counts']
        assert result.frame.time is not None
        if self._last is None:
            self._events = _Table(self._folder / EVENTS_NAME, EVENT_COLUMNS)
            self._rows = _Table(self._folder / SUMMARY_NAME, COLUMNS)
            self._summary.begin(result.frame.time)
        self._last, self._time = counts, result.frame.time
        self._add(counts.events, counts.settled)
        if self._dwell:
            self._dwell.add(result.frame, counts.feet.values())

    def write(self, result: Result) -> None:
        self.recall(result)
        if (now := time.monotonic()) > self._saved + SUMMARY_SECONDS:
            self._events.end_with([])
            self._rows.end_with(self._summary.so_far())
            self._saved = now
        if now > self._drawn + PICTURE_SECONDS:
            self._draw()
            self._drawn = now

    def _draw(self) -> None:
        if self._dwell and self._last:
            self._dwell.save(self._folder / DWELL_NAME, self._last.regions)

    def close(self, complete: bool) -> None:
        if self._last is not None:
            self._add(self._last.pending, self._time)
            self._events.end_with([])
            self._rows.end_with(self._summary.so_far())
            self._events.close()
            self._rows.close()
            self._draw()

    def totals(self) -> Totals:
        """How often each `(region, event)` is in the files, once they are closed."""
        if self._last is None:
            return {}
        regions = self._last.regions
        seen = self._last.totals + Counter(event[3:] for event in self._last.pending)
        keys = [(name, way) for name, line in regions.lines for way in directions(line)]
        keys += [(zone.name, event) for zone in regions.zones for event in (ENTER, EXIT)]
        return {key: seen[key] for key in keys}
