"""What a writer is told about the run that it writes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..results import Result
from ..sources import Source


@dataclass(frozen=True)
class Output:
    """Writers are made from this when the first result is there, so a failed start changes nothing.

    Attributes:
        folder: where to write.
        source: where the frames come from.
        classes: the names of all the model's classes.
        shown_score: the least score of what a person is to see: 0.3, or the user's threshold.
        info: what `predictions.json` says of the run.
        kept: how many frames of an earlier run this one goes on from.
        earlier: yields the results of those frames, without their pixels.
        model: what to call the model, in files that say who has drawn their labels.
    """

    folder: Path
    source: Source
    classes: tuple[str, ...]
    shown_score: float
    info: dict[str, Any]
    kept: int = 0
    earlier: Callable[[], Iterator[Result]] = lambda: iter(())
    model: str = 'mmcrrs'
