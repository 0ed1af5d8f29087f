"""Finds out which way is up for one camera, from what a model sees in its frames.

There are two kinds of evidence. People are long along the vertical, and vehicles across it. And an
object scores better the right way up than upside down. Evidence is in log odds.
"""

import math
from collections.abc import Callable, Collection

import numpy as np
import shapely

from ..cameras.attitude import AHEAD, ATTITUDES, DOWN, USUAL_FOV, Attitude, lens_from_circle
from ..cameras.image_circle import Circle, seen_region
from ..cameras.lens import Lens
from ..detections import Detections
from ..pairing import plain_name
from ..tracking.people import are_people

# The objects in the whole frame, as found when it is stood up for an attitude.
Look = Callable[[Attitude], Detections]

WIDE = ('car', 'bus', 'train', 'truck')
LEAST_SCORE = 0.2
# What a person's lean counts for, a vehicle's, and a difference of scores.
PERSON, VEHICLE, SCORE = 3.0, -1.5, 4.0
# The objects of one frame err alike, so n of them count as the root of n times this.
ALIKE = 4
# A frame that holds this share of its image circle is most likely from a ceiling or a pole.
ROUND = 0.9
# The odds against any other pitch at the start, and against each roll.
OTHER_PITCH, ROLLS = 3.0, {0: 0.0, 90: 6.0, 180: 3.0, 270: 6.0}
# It takes this lead to change a choice, and this one to be sure. No lead grows beyond the last.
CHANGE, SURE, MOST = 1.0, 8.0, 12.0
# A video is looked at every so many seconds at most, and this many times in all.
PAUSE, LOOKS = 2.0, 20
# What stands still is evidence only once: once for each class and each cell of this grid.
CELLS = 48


class Compass:
    """The evidence so far.

    Attributes:
        attitude: the choice.
        lens: the camera's, or a usual one.
        frames: how many it has observed.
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
        self.frames, self._cell, self._time = 0, max(size) / CELLS, -math.inf
        self.said: Attitude | None = None
        self._counted: set[tuple[int, ...]] = set()
        self._odds = -np.array(
            [
                OTHER_PITCH * (own.pitch != start.pitch) + ROLLS[(own.roll - start.roll) % 360]
                for own in ATTITUDES
            ]
        )

    def _lead(self, rivals: list[Attitude]) -> float:
        odds = dict(zip(ATTITUDES, self._odds, strict=True))
        return odds[self.attitude] - max(odds[own] for own in rivals if own != self.attitude)

    def _places(self, found: Detections) -> list[tuple[int, ...]]:
        cells = found.bboxes.reshape(-1, 2, 2).mean(1) // self._cell
        return list(map(tuple, np.column_stack([cells.astype(int), found.labels]).tolist()))

    def _news(self, found: Detections) -> Detections:
        found = found[found.scores >= LEAST_SCORE]
        return found[np.array([own not in self._counted for own in self._places(found)], bool)]

    def _evidence(self, found: Detections, seen_as: Attitude) -> tuple[np.ndarray, np.ndarray]:
        """For each attitude: from the leans, and from the scores. Those need an opposite look."""
        from ..tracking.moments import moments  # Numba is slow to import.

        own = moments(found.polygons)
        centres = np.stack([own['x'], own['y']], 1)
        ups = np.array([attitude.up(centres, self.lens) for attitude in ATTITUDES])
        wide = np.array([plain_name(name) in WIDE for name in found.classes])
        weights = (PERSON * are_people(tuple(found.classes)) + VEHICLE * wide)[found.labels]
        leans = -(own['lean'] * np.exp(-2j * ups)).real @ (weights * found.scores)
        return leans, SCORE * np.cos(ups + np.radians(seen_as.roll)) @ found.scores

    def _add(self, evidence: np.ndarray, looks: Collection[Detections]) -> None:
        odds = self._odds + evidence * min(1, math.sqrt(ALIKE / max(1, *map(len, looks))))
        self._odds = np.maximum(odds - odds.max(), -MOST)
        self._counted.update(place for found in looks for place in self._places(found))
        if self._lead(list(ATTITUDES)) < -CHANGE:
            self.attitude = ATTITUDES[self._odds.argmax()]

    def _weigh(self, found: Detections) -> None:
        if found := self._news(found):
            self._add(self._evidence(found, self.attitude)[0], [found])

    def observe(self, look: Look, may_probe: bool) -> None:
        """Look at a whole frame. With `may_probe` also upside down, if that would help."""
        now, self.frames = self.attitude, self.frames + 1
        found, opposite = look(now), now._replace(roll=(now.roll + 180) % 360)
        rivals = [own for own in ATTITUDES if own.roll != now.roll or DOWN in (own, now)]
        if may_probe and self._lead(rivals) < SURE and (news := self._news(found)):
            other = self._news(look(opposite))
            leans, scores = np.add(self._evidence(news, now), self._evidence(other, opposite)) / 2
            self._add(leans + scores, [news, other])
        self._weigh(found)

    def learn(self, found: Detections, look: Look, time: float | None) -> bool:
        """Take a frame's objects from all its views. True if the choice changes.

        A video is only looked at now and then, when it shows something new, until all is sure.
        """
        before = self.attitude
        if time is not None:
            settled = self.frames >= LOOKS or self._lead(list(ATTITUDES)) >= SURE
            if settled or 0 <= time - self._time < PAUSE or not self._news(found):
                return False
            self._time = time
            self.observe(look, may_probe=True)
        self._weigh(found)
        return self.attitude != before
