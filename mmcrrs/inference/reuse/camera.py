"""One camera's detections, from frame to frame."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import shapely

from ...cameras.views import View, render
from ...detections import Detections
from ..merging import merge_views
from ..model import Model
from ..results import Frame
from ..viewing import Layout
from .gate import CELL, Gate

# From this score on, the gate treats a detection as an object.
OBJECT_SCORE = 0.2
# If only whole views can be kept, and none was for this many frames, then the gate gets only the
# first two frames of each round. On a GPU it would otherwise be a tenth of the work.
BUSY, ROUND = 8, 32


@dataclass(frozen=True, eq=False)
class _Thumbnail(View):
    """A view with one pixel for each of another's cells."""

    view: View

    @classmethod
    def of(cls, view: View) -> '_Thumbnail':
        width, height = (-(-side // CELL) for side in view.size)
        # A frame is shrunk by a power of two far more quickly than by any other factor.
        return cls((width, height), 2.0 ** round(math.log2(view.zoom / CELL)), view)

    def to_frame(self, points: np.ndarray) -> np.ndarray:
        return self.view.to_frame(points * CELL)

    def from_frame(self, points: np.ndarray) -> np.ndarray:
        return self.view.from_frame(points) / CELL


class Reuse:
    """Detects in frames of one size and layout, and computes only what has changed.

    Views are numbered from 1, after the whole frame. Detections under `least` are left out.
    """

    def __init__(self, model: Model, size: tuple[int, int], layout: Layout, least: float) -> None:
        self.model, self.size, self.layout, self.least = model, size, layout, least
        self.memory = model.new_memory()
        self.gate = Gate(patchwise=self.memory is not None)
        self.thumbnails = [_Thumbnail.of(view) for view in layout.views]
        self.seen: list[np.ndarray] = []
        self.found: dict[int, Detections] = {}
        self.objects = [np.zeros((0, 4))] * (1 + len(layout.views))
        self.merged: Detections
        self.time, self.busy = -math.inf, 0

    def goes_on(self, size: tuple[int, int], layout: Layout, least: float, time: float) -> bool:
        """Whether a frame can follow those so far."""
        return (size, layout, least) == (self.size, self.layout, self.least) and time >= self.time

    def _without_rim(
        self, thumbnails: list[np.ndarray], scale: Sequence[float]
    ) -> list[np.ndarray]:
        """Black where nothing is sought, so that a clock or a window there costs nothing."""
        layout = self.layout
        if layout.region is None:
            return thumbnails
        if not self.seen:
            sought = layout.region - layout.ignored if layout.ignored else layout.region
            cells = np.indices(thumbnails[0].shape[:2])[::-1].transpose(1, 2, 0) + 0.5
            whole = layout.attitude.to_frame(cells * CELL / scale, self.size)
            places = [whole, *(view.source for view in self.thumbnails)]
            inside = (shapely.contains_xy(sought, *own.T).T for own in places)
            self.seen = [np.ascontiguousarray(own, np.uint8) for own in inside]
        return [cv2.copyTo(own, seen) for own, seen in zip(thumbnails, self.seen, strict=True)]

    def _patches(
        self, pixels: np.ndarray, whole: np.ndarray, scale: Sequence[float]
    ) -> dict[int, np.ndarray]:
        """As the gate gives them."""
        if self.memory is None and self.busy >= BUSY and self.busy % ROUND > 1:
            self.gate = Gate(patchwise=False)
            return dict.fromkeys(range(len(self.objects)), np.ones((1, 1), bool))
        size = [-(-side // CELL) for side in whole.shape[1::-1]]
        small = cv2.resize(whole, size, interpolation=cv2.INTER_AREA)
        thumbnails = self._without_rim([small, *render(self.thumbnails, pixels)], scale)
        return self.gate(thumbnails, self.objects, self.time)

    def __call__(self, frame: Frame, time: float) -> Detections:
        self.time = time
        whole, scale = self.model.settings.frame(self.layout.attitude.stand_up(frame.pixels))
        patches = self._patches(frame.pixels, whole, scale)
        self.busy = self.busy + 1 if len(patches) == len(self.objects) else 0
        if not patches:
            return self.merged
        views = render([self.layout.views[n - 1] for n in patches if n], frame.pixels)
        pictures = [(next(views), (1, 1)) if n else (whole, scale) for n in patches]
        if self.memory is None:
            found = self.model.detect(pictures, self.least)
        else:
            found = self.model.detect_again(self.memory, pictures, patches, self.least)
        for number, (_, factors), own in zip(patches, pictures, found, strict=True):
            self.found[number] = own
            self.objects[number] = own.bboxes[own.scores >= OBJECT_SCORE] * np.tile(factors, 2)
        found = list(self.found.values())
        self.merged = found[0] if self.layout.region is None else merge_views(self.layout, found)
        return self.merged
