"""Full outlines in the place of boxes, so that MMDetection's own transforms move them."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np
import shapely
import torch
from mmdet.structures.bbox import BaseBoxes
from torch import Tensor

from ..compat.transforms import Unsuitable
from ..geometry.outlines import as_outlines, clip_outlines


def _box_only(*args: Any, **kwargs: Any) -> NoReturn:
    raise Unsuitable('works on box coordinates and cannot move outlines: remove it')


class Outlines(BaseBoxes):
    """A list of Shapely outlines with the interface of MMDetection's box types.

    Coordinates are continuous: pixel (0, 0) covers [0, 1] x [0, 1]. Sizes are (height, width)
    and vectors (x, y), as in `BaseBoxes`. There is no `tensor` of coordinates to edit, so a
    transform that needs one raises an error, where it would otherwise leave the outlines behind.

    Attributes:
        geometries: an object array (n,). One that has left the frame is empty.
        stars: (n, 2 + N) once rays are cast, after which the outlines can no longer move.
    """

    box_dim = 4

    def __init__(
        self, geometries: Sequence[Any] | np.ndarray, stars: np.ndarray | None = None
    ) -> None:
        self.geometries = as_outlines(geometries)
        self.stars = stars

    tensor = property(_box_only)
    __array__ = __mul__ = __add__ = __sub__ = __setitem__ = copy = convert_to = _box_only
    resize_ = find_inside_points = _box_only
    overlaps = from_instance_masks = staticmethod(_box_only)

    def __len__(self) -> int:
        return len(self.geometries)

    def __repr__(self) -> str:
        return f'Outlines({len(self)})'

    def __getitem__(self, index: Any) -> 'Outlines':
        if isinstance(index, tuple):
            _box_only()
        rows = np.atleast_1d(
            np.arange(len(self))[index.numpy() if torch.is_tensor(index) else index]
        )
        return Outlines(self.geometries[rows], None if self.stars is None else self.stars[rows])

    def clone(self) -> 'Outlines':
        return self[:]  # Geometries are immutable, so copies can share them.

    def __deepcopy__(self, memo: dict[int, Any]) -> 'Outlines':
        return self.clone()

    @classmethod
    def cat(cls, box_list: Sequence['Outlines'], dim: int = 0) -> 'Outlines':
        for outlines in box_list:
            outlines._check_movable()
        return cls(np.concatenate([outlines.geometries for outlines in box_list]))

    @property
    def bounds(self) -> np.ndarray:
        """Boxes (n, 4) as x1, y1, x2, y2; zeros for an empty outline."""
        bounds = shapely.bounds(self.geometries)
        return np.where(np.isnan(bounds), 0, bounds)

    @property
    def shape(self) -> torch.Size:
        return torch.Size([len(self), self.box_dim])

    @property
    def centers(self) -> Tensor:
        """The centres of the bounding boxes, as for any box type."""
        return torch.from_numpy(self.bounds.reshape(-1, 2, 2).mean(1))

    @property
    def areas(self) -> Tensor:
        return torch.from_numpy(shapely.area(self.geometries))

    @property
    def widths(self) -> Tensor:
        return torch.from_numpy(np.diff(self.bounds[:, ::2])[:, 0])

    @property
    def heights(self) -> Tensor:
        return torch.from_numpy(np.diff(self.bounds[:, 1::2])[:, 0])

    def _check_movable(self) -> None:
        if self.stars is not None:
            raise Unsuitable('comes after SampleEqualAngleRays, but rays must be cast last')

    def move_(self, function: Callable[[np.ndarray], np.ndarray]) -> None:
        """Send every vertex through a function from points (k, 2) to points (k, 2)."""
        self._check_movable()
        self.geometries = shapely.transform(self.geometries, function)

    def translate_(self, distances: Sequence[float]) -> None:
        self.move_(lambda points: points + np.asarray(distances))

    def rescale_(self, scale_factor: Sequence[float]) -> None:
        if tuple(scale_factor) != (1, 1):
            self.move_(lambda points: points * np.asarray(scale_factor))

    def flip_(self, img_shape: Sequence[int], direction: str = 'horizontal') -> None:
        mirrored = {'horizontal': (1, 0), 'vertical': (0, 1), 'diagonal': (1, 1)}[direction]
        size = np.array([img_shape[1], img_shape[0]])
        self.move_(lambda points: np.where(mirrored, size - points, points))

    def rotate_(self, center: Sequence[float], angle: float) -> None:
        """Turn clockwise on screen by `angle` degrees."""
        cos, sin, pivot = np.cos(np.radians(angle)), np.sin(np.radians(angle)), np.asarray(center)
        self.move_(lambda points: (points - pivot) @ [[cos, sin], [-sin, cos]] + pivot)

    def project_(self, homography_matrix: Tensor | np.ndarray) -> None:
        """Follow an image that OpenCV warped by this matrix.

        OpenCV puts pixel centres at whole numbers. Without the half-pixel shift to its
        coordinates and back, outlines drift from their pixels under any zoom or rotation.
        """
        matrix = np.asarray(homography_matrix, float)

        def project(points: np.ndarray) -> np.ndarray:
            moved = (points - 0.5) @ matrix[:, :2].T + matrix[:, 2]
            return moved[:, :2] / moved[:, 2:] + 0.5

        self.move_(project)

    def clip_(self, img_shape: Sequence[int]) -> None:
        self._check_movable()
        self.geometries = clip_outlines(self.geometries, img_shape[1], img_shape[0])

    def is_inside(
        self, img_shape: Sequence[int], all_inside: bool = False, allowed_border: int = 0
    ) -> Tensor:
        """Which outlines have some area in the frame or, with `all_inside`, lie wholly in it."""
        height, width = np.add(img_shape[:2], 2 * allowed_border)
        bounds = shapely.bounds(self.geometries) + allowed_border
        inside = (bounds[:, :2] >= 0).all(1) & (bounds[:, 2:] <= (width, height)).all(1)
        if not all_inside and (unsure := ~inside & ~np.isnan(bounds[:, 0])).any():
            rest = shapely.transform(self.geometries[unsure], lambda p: p + allowed_border)
            inside[unsure] = shapely.area(clip_outlines(rest, width, height)) > 0
        return torch.from_numpy(inside)
