"""What flows along the way of prediction, and the two kinds of part that can be added to it.

source → frames → `Predictor` → results → stages → writers
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import shapely

from ..cameras.attitude import AHEAD, ATTITUDES, Attitude
from ..cameras.image_circle import Circle
from ..cameras.lookup import Camera
from ..detections import Detections
from ..errors import InputError


@dataclass(frozen=True, eq=False)
class Frame:
    """One picture from a source.

    Attributes:
        image: BGR pixels (H, W, 3) of type uint8. A frame of a saved file has none.
        size: its width and height.
        time: seconds from the start. Frames with a time follow one another, from one camera, and
            those without are independent photos.
        index: its number in a video, from 0.
        path: the file that it is from, which may be a video.
        record: what else its entry in `predictions.json` holds, such as its `file_name`.
        camera: its lens and pose, as far as they are known.
        region: the part of it that the lens sees, if that has been sought.
    """

    image: np.ndarray | None
    size: tuple[int, int]
    time: float | None = None
    index: int | None = None
    path: Path | None = None
    record: Mapping[str, Any] = field(default_factory=dict)
    camera: Camera = field(default_factory=Camera)
    region: shapely.Polygon | None = None

    @classmethod
    def of(cls, image: np.ndarray, **known: Any) -> 'Frame':
        """A frame with these pixels."""
        return cls(image, (image.shape[1], image.shape[0]), **known)

    @property
    def pixels(self) -> np.ndarray:
        """`image`, for a part that cannot do without."""
        if self.image is None:
            raise InputError(f'{self.name}: a saved file has no pixels')
        return self.image

    @property
    def attitude(self) -> Attitude:
        """Which way the camera looks, as far as `auto` views have found that out."""
        stored = self.record.get('attitude')
        return next((own for own in ATTITUDES if own._asdict() == stored), AHEAD)

    @property
    def circle(self) -> Circle | None:
        """The image circle, if the lens was taken from it."""
        stored = self.record.get('image_circle')
        return Circle(*stored) if stored else None

    @property
    def name(self) -> str:
        """What an error calls it."""
        return str(self.path or self.record.get('file_name') or 'an image array')


@dataclass(frozen=True, eq=False)
class Result:
    """A frame and its objects. A stage makes a changed one with `dataclasses.replace`.

    Attributes:
        mode: the views through which the model looked.
        picture: the frame as drawn, in BGR, once a stage has done that.
        extras: what a stage tells later stages and writers, under a name of its own.
    """

    frame: Frame
    detections: Detections
    mode: str = 'whole'
    picture: np.ndarray | None = None
    extras: Mapping[str, Any] = field(default_factory=dict)

    def to_supervision(self, masks: bool = True) -> Any:
        """A `supervision.Detections`. Its `data` has `class_name`, `polygons` and any `contacts`.

        Args:
            masks: also give it each polygon's pixels, which take a byte each for the whole frame.
        """
        try:
            import supervision
        except ImportError as error:
            raise InputError('this needs supervision: run `pip install supervision`') from error
        found = self.detections
        data = dict(class_name=found.names, polygons=found.polygons, contacts=found.contacts)
        return supervision.Detections(
            xyxy=found.bboxes,
            mask=found.masks(self.frame.size) if masks else None,
            confidence=found.scores,
            class_id=found.labels,
            tracker_id=found.track_ids,
            data={name: column for name, column in data.items() if column is not None},
        )


# Gets each of a source's results in turn, and gives it back, changed or not. It may keep state.
Stage = Callable[[Result], Result]


class Writer(Protocol):
    """Takes each result after the last stage. Closing it at any point leaves files that open."""

    def write(self, result: Result) -> None:
        """Add one frame."""

    def close(self, complete: bool) -> None:
        """Finish the files. `complete` is whether they hold all of the input."""
