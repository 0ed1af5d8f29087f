"""Results into files. A further format is a `Writer` and a row of `FORMATS`."""

from collections.abc import Callable

from ...tracking.mot import MotWriter
from ..results import Writer
from .labels import LabelMeWriter, YoloWriter
from .output import Output

# What `--formats` can ask for, besides `predictions.json` and the pictures.
FORMATS: dict[str, Callable[[Output], Writer]] = dict(
    labelme=LabelMeWriter,
    yolo=YoloWriter,
    mot=lambda output: MotWriter(output.folder, output.earlier()),
)

__all__ = ['FORMATS', 'Output']
