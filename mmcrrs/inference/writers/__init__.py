"""Results into files. A further format is a `Writer` and a row of `FORMATS`."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from ...tracking.mot import MotWriter
from ...tracking.plan import DWELL_NAME, EVENTS_NAME, MOT_NAME, SUMMARY_NAME
from ..results import Writer
from .labels import LabelMeWriter, YoloWriter
from .output import Output


class Format(NamedTuple):
    """What `--formats` can ask for, besides `predictions.json` and the pictures.

    Attributes:
        files: those that belong to one run. Only `--overwrite` replaces or removes them.
    """

    writer: Callable[[Output], Writer]
    files: tuple[str, ...] = ()


FORMATS = dict(
    labelme=Format(LabelMeWriter),
    yolo=Format(YoloWriter),
    mot=Format(lambda output: MotWriter(output.folder, output.earlier()), (MOT_NAME,)),
)


def file_names(options: Mapping[str, Any]) -> list[str]:
    """The files of counts and of further formats that a run with these options writes."""
    counts = [EVENTS_NAME, SUMMARY_NAME, *[DWELL_NAME] * options.get('pictures', True)]
    formats = (FORMATS[name] for name in options.get('formats', ()) if name in FORMATS)
    return counts * bool(options.get('interval')) + [name for own in formats for name in own.files]
