"""Finds out which way is up for one camera, from what a model sees in its frames.

There are two kinds of evidence. People are long along the vertical, and vehicles across it. And an
object scores best when it is the right way up. Evidence is in log odds.
"""

import math

import numpy as np
import shapely

from ..cameras.attitude import AHEAD, ATTITUDES, DOWN, USUAL_FOV, Attitude, lens_from_circle
from ..cameras.image_circle import Circle, seen_region
from ..cameras.lens import Lens
from ..cameras.views import FlatView, render
from ..detections import Detections
from ..pairing import plain_name
from ..tracking.people import are_people
from .model import Model
from .results import Frame

WIDE = ('car', 'bus', 'train', 'truck')
LEAST_SCORE = 0.2
# What a person's lean counts for, a vehicle's, and a difference of scores.
PERSON, VEHICLE, SCORE = 3.0, -1.5, 5.0
# A probe's side is this share of the model's. It shows this share of the frame, or a whole object.
PROBE, WINDOW, CONTEXT = 0.35, 0.25, 1.1
# The objects of one frame err alike, so n of them count as the root of n times this.
ALIKE = 4
# A frame that holds this share of its image circle is most likely from a ceiling or a pole.
ROUND = 0.9
# The odds at the start against any other pitch, which are 1 more for such a frame, and each roll.
OTHER_PITCH, ROLLS = 2.0, {0: 0.0, 90: 6.0, 180: 3.0, 270: 6.0}
# It takes this lead to change a choice, and this one to be sure. No lead grows beyond the last.
CHANGE, SURE, MOST = 0.5, 8.0, 12.0
# A video is weighed every so many seconds at most. After this many frames, any lead will do.
PAUSE, LOOKS = 2.0, 30
# What stands still is evidence only once: once for each class and each cell of this grid.
CELLS = 48


class Compass:
    """The evidence so far.

    Attributes:
        attitude: the choice.
        lens: the camera's, or a usual one.
        said: the choice that the user was last told.
    """

    def __init__(
        self,
        size: tuple[int, int],
        circle: Circle | None,
        lens: Lens | None,
        attitude: Attitude | None = None,
    ) -> None:
        self.lens = lens or lens_from_circle(size, circle, USUAL_FOV)
        region = seen_region(size, circle, None)
        is_round = circle and shapely.area(region) > ROUND * math.pi * circle.radius**2
        self.attitude = start = attitude or (DOWN if is_round else AHEAD)
        self._may_probe = bool(circle)  # A lone ordinary photo must not get slower.
        self._looks, self._cell, self._time = 0, max(size) / CELLS, -math.inf
        self.said: Attitude | None = None
        self._counted: set[tuple[int, ...]] = set()
        self._odds = -np.array(
            [
                (OTHER_PITCH + (start == DOWN)) * (own.pitch != start.pitch)
                + ROLLS[(own.roll - start.roll) % 360]
                for own in ATTITUDES
            ]
        )

    def _lead(self) -> float:
        chosen = ATTITUDES.index(self.attitude)
        return self._odds[chosen] - np.delete(self._odds, chosen).max()

    @property
    def is_sure(self) -> bool:
        """Whether it needs no more probes."""
        return bool(self._lead() >= (SURE if self._looks < LOOKS else 0))

    def _places(self, found: Detections) -> list[tuple[int, ...]]:
        cells = found.bboxes.reshape(-1, 2, 2).mean(1) // self._cell
        return list(map(tuple, np.column_stack([cells.astype(int), found.labels]).tolist()))

    def _news(self, found: Detections) -> Detections:
        found = found[found.scores >= LEAST_SCORE]
        return found[np.array([own not in self._counted for own in self._places(found)], bool)]

    def _ups(self, points: np.ndarray) -> np.ndarray:
        return np.array([attitude.up(points, self.lens) for attitude in ATTITUDES])

    def _leans(self, found: Detections) -> np.ndarray:
        """The evidence for each attitude. It fades towards the rim, where a lens widens all."""
        from ..tracking.moments import moments  # Numba is slow to import.

        own = moments(found.polygons)
        centres = np.stack([own['x'], own['y']], 1)
        wide = np.array([plain_name(name) in WIDE for name in found.classes])
        weights = (PERSON * are_people(tuple(found.classes)) + VEHICLE * wide)[found.labels]
        weights = weights * found.scores * np.cos(self.lens.angles(centres)).clip(0)
        evidence = -(own['lean'] * np.exp(-2j * self._ups(centres))).real @ weights
        return evidence * min(1, math.sqrt(ALIKE / len(found)))

    def _probe(self, found: Detections, image: np.ndarray, model: Model) -> np.ndarray:
        """The evidence for each attitude, from the busiest part of a frame at four turns."""
        boxes, side = found.bboxes.reshape(-1, 2, 2), max(model.settings.input_size or (640,))
        centres, pixels = boxes.mean(1), 32 * math.ceil(PROBE * side / 32)
        lengths = np.maximum(CONTEXT * np.ptp(boxes, axis=1).max(1), WINDOW * max(image.shape))
        near = (abs(centres[:, None] - centres) < lengths[:, None, None] / 2).all(2)
        best = (found.scores * np.sqrt(near @ found.scores)).argmax()
        view = FlatView((pixels, pixels), pixels / lengths[best], tuple(centres[best]))
        (picture,) = render([view], image)
        turns = [Attitude(0, roll) for roll in ROLLS]
        looks = model.detect([(turn.stand_up(picture), (1, 1)) for turn in turns], LEAST_SCORE)
        merits = np.array([np.linalg.norm(own.scores) for own in looks])
        return SCORE * np.cos(self._ups(centres[[best]]) + np.radians(list(ROLLS))) @ merits

    def learn(self, found: Detections, frame: Frame, model: Model) -> None:
        """Take a frame's objects."""
        may_probe, self._may_probe = self._may_probe, True
        if frame.time is not None and (self.is_sure or 0 <= frame.time - self._time < PAUSE):
            return
        if not (found := self._news(found)):
            return
        self._counted.update(self._places(found))
        self._looks, self._time = self._looks + 1, frame.time or 0
        self._odds += self._leans(found)
        if may_probe and not self.is_sure:
            self._odds += self._probe(found, frame.pixels, model)
        self._odds = np.maximum(self._odds - self._odds.max(), -MOST)
        if self._lead() < -CHANGE:
            self.attitude = ATTITUDES[self._odds.argmax()]
