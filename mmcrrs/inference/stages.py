"""The stages that every result passes. Each also works on the results of a saved file."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..cameras.body import Box, own_body
from ..cameras.ground import contact_points, contact_uncertainties
from ..cameras.image_circle import find_circle, seen_region
from ..errors import InputError
from ..geometry.rings import mostly_in
from ..pairing import plain_name
from .results import Result

# The paper's classes, which are also `street`'s and those read from WoodScape.
WHEELED = ('bicycle', 'car', 'motorcycle', 'bus', 'train', 'truck')
STANDING = ('person', *WHEELED)
HANGING = ('traffic light',)
logger = logging.getLogger('mmcrrs')


def labels_of(names: str | Collection[str], classes: Sequence[str]) -> list[int]:
    """The labels of these class names, in any letter case."""
    known = list(map(plain_name, classes))
    for name in (names := [names] if isinstance(names, str) else names):
        if not isinstance(name, str) or plain_name(name) not in known:
            raise InputError(f'the model has no class {name!r}: it knows {list(classes)}')
    wanted = set(map(plain_name, names))
    return [label for label, name in enumerate(known) if name in wanted]


class Ground:
    """If the camera has a pose: removes what is on the own vehicle, and adds `contacts`.

    Only the classes stated to stand get a contact.

    Args:
        classes: the names of all.
        stated: the names of those that stand. With None, only the paper's eight are known.
        vehicle: as for `own_body`.

    Attributes:
        standing: their labels.
    """

    def __init__(
        self,
        classes: Sequence[str],
        stated: Collection[str] | None = None,
        vehicle: Box | None = None,
    ) -> None:
        self._vehicle = vehicle
        self._wheeled = np.array([plain_name(name) in WHEELED for name in classes])
        names = set(map(plain_name, STANDING if stated is None else stated))
        self.standing = [label for label, name in enumerate(classes) if plain_name(name) in names]
        unknown = [name for name in classes if plain_name(name) not in (*STANDING, *HANGING)]
        self._unknown = unknown if stated is None else []

    def __call__(self, result: Result) -> Result:
        frame, found = result.frame, result.detections
        lens, pose = frame.camera
        if not (lens and pose):
            return result
        if self._unknown:
            logger.warning(
                f'{self._unknown} get no contacts, as the model does not state whether they stand '
                'on the ground. Name all that do with --standing, or standing=[...] in Python.'
            )
            self._unknown = []
        region = frame.region
        if region is None:
            circle = None if frame.image is None else find_circle(frame.image)
            region = seen_region(frame.size, circle, lens)
        if body := own_body(lens, pose, self._vehicle):
            found, region = found[~mostly_in(found.polygons, body)], region - body
        polygons, wheeled = found.polygons.astype(float), self._wheeled[found.labels]
        contacts = contact_points(polygons, found.scores, found.labels, lens, pose, region, wheeled)
        contacts[~np.isin(found.labels, self.standing)] = np.nan
        ellipses = contact_uncertainties(polygons, contacts, lens, pose).astype(np.float32)
        found = replace(found, contacts=contacts.astype(np.float32), uncertainties=ellipses)
        return replace(result, detections=found)


@dataclass(frozen=True)
class Keep:
    """Keeps the detections with at least this score and one of these labels, up to `most`."""

    least: float
    labels: Sequence[int]
    most: int

    def __call__(self, result: Result) -> Result:
        found = result.detections
        kept = (found.scores >= self.least) & np.isin(found.labels, self.labels)
        return replace(result, detections=found[np.flatnonzero(kept)[: self.most]])
