"""The stage that honours the regions named `ignore` and `private`."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import shapely

from ..geometry.rings import mostly_in
from ..inference.results import Result
from .regions import Regions

BLANK = 114


def _mask(area: shapely.Geometry, size: tuple[int, int]) -> np.ndarray:
    """The pixels (H, W) that an area touches, and some beside them."""
    mask = np.zeros(size[::-1], np.uint8)
    rings = shapely.get_rings(shapely.get_parts(area.buffer(1.5)))
    cv2.fillPoly(mask, [np.floor(ring.coords).astype(np.int32) for ring in rings], (1,))
    return mask.view(bool)


class Ignore:
    """Removes the objects that lie mostly in those regions, and blanks the `private` pixels.

    Args:
        regions: a LabelMe file, or what has been read from one.
    """

    def __init__(self, regions: Regions | str | Path) -> None:
        self._regions = regions if isinstance(regions, Regions) else Regions.read(regions)
        self._size: tuple[int, int] | None = None

    def ignored(self, size: tuple[int, int]) -> shapely.Geometry | None:
        """Their area in a frame of this size. A `Predictor` spends no computing on it."""
        return self._regions.fitted(size).ignored

    def __call__(self, result: Result) -> Result:
        frame, found = result.frame, result.detections
        if self._regions.ignored is None or result.extras.get('ignored') == self._regions.source:
            return result
        if frame.size != self._size:
            fitted, self._size = self._regions.fitted(frame.size), frame.size
            self._area = fitted.ignored
            self._private = None if fitted.private is None else _mask(fitted.private, frame.size)
        if self._private is not None and frame.image is not None:
            image = frame.image.copy()  # The caller's array must not change.
            image[self._private] = BLANK
            frame = replace(frame, image=image, record={**frame.record, 'blanked': True})
        found = found[~mostly_in(found.polygons, self._area)]
        extras = {**result.extras, 'ignored': self._regions.source}
        return replace(result, frame=frame, detections=found, extras=extras)
