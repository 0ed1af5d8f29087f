"""Events added up by interval, region and class."""

import heapq
import itertools
import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from ..errors import require_positive
from .counting import DIRECTIONS, ENTER, EXIT, Event

COLUMNS = (
    *('start', 'end', 'region', 'class', *DIRECTIONS, ENTER, EXIT),
    *('mean_occupancy', 'max_occupancy', 'mean_dwell', 'max_dwell'),
)
Row = list[Any]


@dataclass
class _Tally:
    """One region and class, in the present interval.

    Attributes:
        present: the tracks that are in the zone, with the times at which they entered.
        seconds: spent in the zone by all, up to the time `until`.
        visits, dwell, longest: the number, the sum and the most of the visits that have ended.
    """

    until: float
    present: dict[int, float] = field(default_factory=dict)
    events: Counter[str] = field(default_factory=Counter)
    most: int = 0
    seconds: float = 0
    visits: int = 0
    dwell: float = 0
    longest: float = 0

    def add(self, event: Event) -> None:
        self.seconds += len(self.present) * (event.time - self.until)
        self.until = event.time
        self.events[event.event] += 1
        if event.event == ENTER:
            self.present[event.track] = event.time
            self.most = max(self.most, len(self.present))
        elif event.event == EXIT:
            stay = event.time - self.present.pop(event.track)
            self.visits, self.dwell = self.visits + 1, self.dwell + stay
            self.longest = max(self.longest, stay)

    def cells(self, start: float, end: float, last: bool) -> Row:
        """In the last interval, a visit that goes on counts with its length so far."""
        seconds = self.seconds + len(self.present) * (end - self.until)
        stays = [end - entered for entered in self.present.values()] if last else []
        visits = self.visits + len(stays)
        mean = seconds / (end - start) if end > start else len(self.present)
        dwell = (self.dwell + sum(stays)) / max(visits, 1), max([self.longest, *stays])
        return [
            *(self.events[event] for event in (*DIRECTIONS, ENTER, EXIT)),
            *((round(mean, 3), self.most) if self.most else ('', '')),
            *(round(value, 3) if visits else '' for value in dwell),
        ]


class Summary:
    """Gives each interval's rows once it is over. Those in which nothing happened are left out."""

    def __init__(self, interval: float) -> None:
        require_positive('the interval', interval)
        self._interval = interval
        self._start = self._time = -math.inf
        self._number = 0  # The present interval's.
        self._waiting: list[tuple[float, int, Event]] = []
        self._order = itertools.count()
        self._tallies: dict[tuple[str, str], _Tally] = {}

    def begin(self, time: float) -> None:
        """Give the time of the first frame."""
        self._start = self._time = time
        self._number = math.floor(time / self._interval)

    def add(self, events: list[Event]) -> None:
        """Take events in any order, as long as none is before the time that was settled."""
        for event in events:
            heapq.heappush(self._waiting, (event.time, next(self._order), event))

    def _rows(self, end: float, last: bool) -> list[Row]:
        span = [round(self._start, 3), round(end, 3)]
        tallies = sorted(self._tallies.items())
        return [[*span, *key, *tally.cells(self._start, end, last)] for key, tally in tallies]

    def _pass(self, time: float) -> list[Row]:
        rows = []
        while (end := (self._number + 1) * self._interval) <= time:
            rows += self._rows(end, last=False)
            self._tallies = {
                key: _Tally(end, tally.present, most=len(tally.present))
                for key, tally in self._tallies.items()
                if tally.present
            }
            self._number += 1
            if not self._tallies:
                self._number = max(self._number, math.floor(time / self._interval))
            self._start = self._number * self._interval
        self._time = max(self._time, time)
        return rows

    def settle(self, time: float) -> list[Row]:
        """The rows of the intervals that are newly over, given all the events up to this time."""
        rows = []
        while self._waiting and self._waiting[0][0] <= time:
            *_, event = heapq.heappop(self._waiting)
            rows += self._pass(event.time)
            self._tallies.setdefault((event.region, event.name), _Tally(event.time)).add(event)
        return rows + self._pass(time)

    def so_far(self) -> list[Row]:
        """The rows of the present interval, as if the input ended at the settled time."""
        return self._rows(self._time, last=True)
