"""A picture of where objects have spent their time."""

import math
from collections.abc import Collection, Sequence
from pathlib import Path

import cv2
import numpy as np

from ..inference.results import Frame
from ..pixels import swap_colours
from ..visualization.drawing import draw_captions
from ..visualization.picture_files import write_picture
from .drawing import draw_regions
from .regions import Regions

# Time is summed in squares, with this many along the longer side, and then blurred over a few.
CELLS, BLUR = 200, 1.5
# A longer pause between two frames is a break in the video, and is not counted.
LONGEST_STEP = 60.0
MAX_SIDE = 2000


class DwellMap:
    """Sums the seconds for which somebody has stood at each place."""

    def __init__(self) -> None:
        self.seconds = np.zeros((0, 0))
        self._frame: Frame | None = None
        self._emptiest: tuple[float, np.ndarray | None] = (math.inf, None)

    def add(self, frame: Frame, feet: Collection[Sequence[float]]) -> None:
        """Count the time since the last frame at these points."""
        last, self._frame = self._frame or frame, frame
        zoom, step = CELLS / max(frame.size), (frame.time or 0) - (last.time or 0)
        if not self.seconds.size:
            self.seconds = np.zeros([math.ceil(zoom * side) for side in frame.size[::-1]])
        if frame.image is not None and len(feet) <= self._emptiest[0]:
            self._emptiest = len(feet), frame.image
        if step <= LONGEST_STEP:
            rows, columns = self.seconds.shape
            for x, y in feet:
                row, column = (
                    min(max(int(zoom * v), 0), n - 1) for v, n in ((y, rows), (x, columns))
                )
                self.seconds[row, column] += step

    def save(self, path: Path, regions: Regions) -> None:
        """Draw it over the frame that had the fewest objects, or with no pixels over grey."""
        assert self._frame
        zoom = min(1, MAX_SIDE / max(self._frame.size))
        size = width, height = tuple(max(round(zoom * side), 1) for side in self._frame.size)
        image, grey = self._emptiest[1], np.full((height, width, 1), 60.0)
        if image is not None:
            grey = 0.6 * cv2.cvtColor(cv2.resize(image, size), cv2.COLOR_BGR2GRAY)[..., None]
        # Scaled so that standing still for a second gives a peak of one second.
        seconds = cv2.GaussianBlur(self.seconds, (0, 0), BLUR) * 2 * np.pi * BLUR**2
        most = max(seconds.max(), 1e-9)
        heat = np.sqrt(cv2.resize(seconds / most, size))  # The root keeps paths visible by seats.
        colours = cv2.applyColorMap((255 * heat).astype(np.uint8), cv2.COLORMAP_TURBO)
        opacity = np.minimum(5 * heat, 0.8)[..., None]
        picture = swap_colours((opacity * colours + (1 - opacity) * grey).astype(np.uint8))
        picture = draw_regions(picture, regions.fitted((width, height)))
        key = f'Time spent: blue is little, dark red is {most:,.0f} s'
        write_picture(path, draw_captions(picture, [((0, height), key)]))
