"""The one form of a frame's objects, which every part of prediction takes and gives."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import shapely

from .errors import InputError
from .geometry.rings import ring_boxes

NO_TRACK = -1
D = TypeVar('D', bound='Detections')


@dataclass(frozen=True, eq=False)
class Detections:
    """A frame's objects, by falling score. It is indexed like an array: `found[found.scores > .5]`.

    Coordinates are the frame's pixels, with y down. Pixel (0, 0) covers [0, 1] x [0, 1].

    Attributes:
        polygons: (n, V, 2). One with fewer vertices repeats its last.
        scores: (n,), from 0 to 1.
        labels: (n,), places in `classes`.
        centers: (n, 2), the points from which a model's rays start.
        contacts: (n, 2), x and y in metres at which each touches the ground, or NaN where that
            does not show. They need a pose.
        track_ids: (n,), from 1, or -1 for an object that is in no track. They need a tracker.
        classes: the names of all the classes.
        uncertainties: (n, 3), the ellipse about each contact that should hold the true one 19 times
            in 20: half its length and half its width in metres, and its angle from x in degrees.
    """

    polygons: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    centers: np.ndarray | None = None
    contacts: np.ndarray | None = None
    track_ids: np.ndarray | None = None
    classes: Sequence[str] = ()
    uncertainties: np.ndarray | None = None

    def __post_init__(self) -> None:
        if self.polygons.ndim != 3 or self.polygons.shape[2] != 2:
            raise InputError(f'polygons must have shape (n, V, 2), got {self.polygons.shape}')
        for name, column in self.columns().items():
            if len(column) != len(self):
                raise InputError(f'there are {len(self)} polygons, but {len(column)} {name}')

    def columns(self) -> dict[str, Any]:
        """The arrays that it has, by name."""
        return {name: own for name, own in vars(self).items() if isinstance(own, np.ndarray)}

    def __len__(self) -> int:
        return len(self.polygons)

    def __getitem__(self: D, index: Any) -> D:
        """Those that a number, a slice, a mask or a list of numbers picks."""
        index = [index] if isinstance(index, int | np.integer) else index
        return replace(self, **{name: column[index] for name, column in self.columns().items()})

    @property
    def bboxes(self) -> np.ndarray:
        """(n, 4), as x1, y1, x2, y2."""
        return ring_boxes(self.polygons)

    @property
    def names(self) -> np.ndarray:
        """(n,), the name of each one's class: `found[found.names == 'person']`."""
        return np.array(self.classes, str)[self.labels]

    def masks(self, size: tuple[int, int]) -> np.ndarray:
        """The pixels (n, H, W) whose centres each covers, in a frame of this width and height."""
        masks = np.zeros((len(self), size[1], size[0]), bool)
        corners = np.round(self.bboxes).clip(0, [*size, *size]).astype(int)
        for mask, ring, (x1, y1, x2, y2) in zip(masks, self.polygons, corners, strict=True):
            y, x = np.ogrid[y1:y2, x1:x2]
            mask[y1:y2, x1:x2] = shapely.contains_xy(shapely.Polygon(ring), x + 0.5, y + 0.5)
        return masks
