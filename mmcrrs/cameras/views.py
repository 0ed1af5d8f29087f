"""Views: pictures made from a frame, in which objects are larger, or stand upright.

A view is a map between its pixels and the frame's. Both are continuous, as for a `Lens`.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
import shapely

from .lens import Lens, lens_reach

Size = tuple[int, int]
GREY = (114, 114, 114)
# A view that shrinks the frame more than this reads from a smaller copy, and so does not alias.
_SMOOTH_BELOW = 0.75


@dataclass(frozen=True, eq=False)
class View(ABC):
    """`size` is the view's width and height, and `zoom` about its pixels to one of the frame's."""

    size: Size
    zoom: float

    @abstractmethod
    def to_frame(self, points: np.ndarray) -> np.ndarray:
        """Map points (..., 2) of the view to the frame."""

    @abstractmethod
    def from_frame(self, points: np.ndarray) -> np.ndarray:
        """Map points (..., 2) of the frame to the view."""

    @cached_property
    def source(self) -> np.ndarray:
        """Where in the frame (h, w, 2) the centre of each pixel lies."""
        centres = np.stack(np.meshgrid(*(np.arange(side) + 0.5 for side in self.size)), -1)
        return self.to_frame(centres).astype(np.float32)

    @cached_property
    def footprint(self) -> shapely.Geometry:
        """The part of the frame's plane that it shows."""
        border = shapely.box(0, 0, *self.size).segmentize(16)
        return shapely.make_valid(shapely.transform(border, self.to_frame))


@dataclass(frozen=True, eq=False)
class FlatView(View):
    """A rectangle of the frame about `centre`, whose top points `turn` radians clockwise of up."""

    centre: tuple[float, float]
    turn: float = 0.0

    @property
    def _axes(self) -> np.ndarray:
        cos, sin = np.cos(self.turn), np.sin(self.turn)
        return np.array([[cos, sin], [-sin, cos]])

    def to_frame(self, points: np.ndarray) -> np.ndarray:
        return (points - np.divide(self.size, 2)) @ self._axes / self.zoom + self.centre

    def from_frame(self, points: np.ndarray) -> np.ndarray:
        return (points - self.centre) @ self._axes.T * self.zoom + np.divide(self.size, 2)


@dataclass(frozen=True, eq=False)
class CylinderView(View):
    """A strip of a cylinder around the camera, in which lines along its axis stay straight.

    Attributes:
        axes: its right, down and forward as columns, in the lens's coordinates.
        focal: its pixels a radian.
        horizon: the row of `forward`, as a share of the height.
    """

    lens: Lens
    axes: np.ndarray
    focal: float
    horizon: float

    @property
    def _origin(self) -> np.ndarray:
        return np.multiply(self.size, (0.5, self.horizon))

    def to_frame(self, points: np.ndarray) -> np.ndarray:
        angle, drop = np.moveaxis((points - self._origin) / self.focal, -1, 0)
        rays = np.stack([np.sin(angle), drop, np.cos(angle)], -1) @ self.axes.T
        # Past its reach a lens folds rays back into the picture. These go on outwards instead.
        sideways, reach = np.hypot(rays[..., 0], rays[..., 1]), lens_reach(self.lens)
        excess = np.maximum(np.arctan2(sideways, rays[..., 2]) / reach, 1)
        rays[..., 2] = np.where(excess > 1, sideways / np.tan(reach), rays[..., 2])
        return (self.lens.project(rays) - self.lens.center) * excess[..., None] + self.lens.center

    def from_frame(self, points: np.ndarray) -> np.ndarray:
        x, y, z = np.moveaxis(self.lens.unproject(points) @ self.axes, -1, 0)
        drop = y / np.maximum(np.hypot(x, z), 1e-12)
        return np.stack([np.arctan2(x, z), drop], -1) * self.focal + self._origin


def render(views: Iterable[View], frame: np.ndarray) -> Iterator[np.ndarray]:
    """Each view of a frame (H, W, 3), with grey where the frame is not."""
    size, copies = np.array(frame.shape[1::-1]), {1.0: frame}
    for view in views:
        zoom = view.zoom if view.zoom < _SMOOTH_BELOW else 1.0
        own = np.ceil(size * zoom).astype(int)
        if zoom not in copies:
            copies[zoom] = cv2.resize(frame, own.tolist(), interpolation=cv2.INTER_AREA)
        # A row of factors, as NumPy is ten times as slow along an axis of two.
        source = view.source * np.tile((own / size).astype(np.float32), (view.size[0], 1)) - 0.5
        yield cv2.remap(copies[zoom], source, None, cv2.INTER_LINEAR, borderValue=GREY)
