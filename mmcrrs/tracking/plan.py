"""Which stages and files the options of tracking stand for. It loads them only if asked for."""

from collections.abc import Iterable
from pathlib import Path

from ..errors import InputError, require_choice
from ..inference.results import Stage
from ..tables import format_table
from .ignoring import Ignore
from .regions import Regions

LOOKING = ('auto', 'down', 'ahead')
INTERVAL = 60.0
EVENTS_NAME, SUMMARY_NAME, DWELL_NAME = 'events.csv', 'summary.csv', 'dwell.png'
MOT_NAME = 'tracks.txt'
# How often each region's events have happened, by its name and theirs.
Totals = dict[tuple[str, str], int]


class Plan:
    """One run's tracking.

    Args:
        track: give each object an id. Regions with a line or a zone imply this.
        regions: a LabelMe file.
        looking: which way the camera looks: 'down', 'ahead' or 'auto'.
        interval: the seconds that a row of the summary covers.

    Attributes:
        counts: whether there is anything to count.
        options: what a run that goes on from this one must share with it.
    """

    def __init__(
        self,
        track: bool = False,
        regions: str | Path | None = None,
        looking: str = 'auto',
        interval: float = INTERVAL,
    ) -> None:
        if not 1 <= interval < float('inf'):
            raise InputError(f'the interval must be at least 1 second, got {interval!r}')
        self.looking, self.interval = require_choice('looking', looking, LOOKING), interval
        self.regions = Regions() if regions is None else Regions.read(regions)
        self.inputs = [] if regions is None else [Path(regions)]
        self.counts = bool(self.regions.lines or self.regions.zones)
        self.tracks = track or self.counts
        self.options = dict(
            regions=None if regions is None else self.regions.digest(),
            track=self.tracks or None,
            looking=looking if self.counts else None,
            interval=float(interval) if self.counts else None,
        )

    def stages(self, own: Iterable[Stage] = ()) -> list[Stage]:
        """New ones, for one camera. The user's `own` decide what is tracked and counted."""
        stages: list[Stage] = [] if self.regions.ignored is None else [Ignore(self.regions)]
        stages += own
        if self.tracks:
            from .counting import Counter  # Numba and SciPy are slow to import.
            from .tracker import Tracker

            stages.append(Tracker())
            if self.counts:
                stages.append(Counter(self.regions, self.looking))
        return stages


def format_totals(totals: Totals) -> str:
    """A table for the terminal."""
    return format_table(['Region', 'Event', 'Count'], [(*key, n) for key, n in totals.items()])
