"""Fisheye lens models: from a ray to a point in the image, and back.

Rays are in the camera frame: x right, y down, z along the optical axis. Points are continuous
pixel coordinates, in which pixel (0, 0) covers [0, 1] x [0, 1]. Calibration files count pixel
centres from 0 instead, so their coordinates are 0.5 lower.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, fields, replace
from functools import lru_cache
from typing import TypeVar

import numpy as np
from numpy.polynomial import polynomial
from numpy.typing import ArrayLike

from ..errors import InputError, require_positive
from .curve import Curve

# Straight behind the lens one ray becomes a whole circle, which no outline can follow.
_MAX_ANGLE = np.radians(170)
M = TypeVar('M', bound='MatrixLens')


@dataclass(frozen=True)
class Lens(ABC):
    """A lens whose image radius grows with the angle off the optical axis."""

    width: int
    height: int

    def __post_init__(self) -> None:
        for name in (own.name for own in fields(self)):
            if not np.isfinite(value := getattr(self, name)).all():
                raise InputError(f'{name} must be finite, got {value!r}')
        require_positive('width', self.width)
        require_positive('height', self.height)

    @property
    @abstractmethod
    def center(self) -> tuple[float, float]:
        """Where the optical axis meets the image."""

    @abstractmethod
    def _radius(self, angle: np.ndarray) -> np.ndarray:
        """How far from the centre a ray lands that is this many radians off axis."""

    @property
    @abstractmethod
    def _axes(self) -> np.ndarray:
        """The 2 x 2 matrix that takes an offset (a row) in units of the radius to pixels."""

    @abstractmethod
    def resized(self, width: int, height: int) -> 'Lens':
        """The lens of the same picture stretched to another size."""

    @property
    def max_angle(self) -> float:
        """The angle up to which the radius grows, at most π. Past it the model folds back."""
        return _radius_curve(self).end

    def project(self, rays: ArrayLike) -> np.ndarray:
        """Map rays (..., 3) of any length to points (..., 2).

        A ray past `max_angle` lands where one at that angle does.
        """
        rays = _vectors('rays', rays, 3)
        off_axis = np.hypot(rays[..., :1], rays[..., 1:2])
        angle = np.minimum(np.arctan2(off_axis, rays[..., 2:]), self.max_angle)
        outwards = rays[..., :2] / np.where(off_axis > 0, off_axis, 1)
        return self._offset(angle, outwards) @ self._axes + self.center

    def unproject(self, points: ArrayLike) -> np.ndarray:
        """Map points (..., 2) to unit rays (..., 3), which lie at most `max_angle` off axis."""
        angle, outwards = self._polar(self._offsets(points))
        return np.concatenate([np.sin(angle) * outwards, np.cos(angle)], axis=-1)

    def angles(self, points: ArrayLike) -> np.ndarray:
        """Radians off axis of points (..., 2). A point that no ray reaches gets `max_angle`."""
        return self._polar(self._offsets(points))[0][..., 0]

    def _offsets(self, points: ArrayLike) -> np.ndarray:
        return (_vectors('points', points, 2) - self.center) @ np.linalg.inv(self._axes)

    def _angle(self, radius: np.ndarray) -> np.ndarray:
        """The inverse of `_radius`."""
        return _radius_curve(self).inverse(radius)

    def _offset(self, angle: np.ndarray, outwards: np.ndarray) -> np.ndarray:
        """Where (..., 2) rays land, from their angles (..., 1) and unit bearings (..., 2)."""
        return self._radius(angle) * outwards

    def _polar(self, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The inverse of `_offset`."""
        radius = np.hypot(offsets[..., :1], offsets[..., 1:])
        return self._angle(radius), offsets / np.where(radius > 0, radius, 1)


@dataclass(frozen=True)
class PolynomialLens(Lens):
    """WoodScape's model: radius = k1·θ + k2·θ² + ... pixels, with `coefficients` (k1, k2, ...).

    The offsets place the optical centre relative to the middle of the image, and `aspect_ratio`
    stretches y.
    """

    coefficients: tuple[float, ...]
    cx_offset: float = 0.0
    cy_offset: float = 0.0
    aspect_ratio: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, 'coefficients', tuple(map(float, self.coefficients)))
        super().__post_init__()
        require_positive('k1', self.coefficients[0] if self.coefficients else 0)
        require_positive('aspect_ratio', self.aspect_ratio)

    @property
    def center(self) -> tuple[float, float]:
        return self.width / 2 + self.cx_offset, self.height / 2 + self.cy_offset

    def _radius(self, angle: np.ndarray) -> np.ndarray:
        return angle * polynomial.polyval(angle, self.coefficients)

    @property
    def _axes(self) -> np.ndarray:
        return np.array([[1.0, 0.0], [0.0, self.aspect_ratio]])

    def resized(self, width: int, height: int) -> 'PolynomialLens':
        if (width, height) == (self.width, self.height):
            return self
        sx, sy = width / self.width, height / self.height
        return PolynomialLens(
            width,
            height,
            tuple(k * sx for k in self.coefficients),
            self.cx_offset * sx,
            self.cy_offset * sy,
            self.aspect_ratio * sy / sx if sx else 0.0,
        )


@dataclass(frozen=True)
class MatrixLens(Lens):
    """A lens with OpenCV's camera matrix, whose entries are unchanged, and four distortion terms.

    With `size_guessed`, its file gave no size, and the width and height are twice the centre's.
    """

    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = (0.0, 0.0, 0.0, 0.0)
    skew: float = 0.0
    size_guessed: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        object.__setattr__(self, 'distortion', tuple(map(float, self.distortion)))
        super().__post_init__()
        require_positive('fx', self.fx)
        require_positive('fy', self.fy)
        if len(self.distortion) != 4:
            raise InputError(
                f'a fisheye lens has 4 distortion coefficients, got {len(self.distortion)}'
            )

    @property
    def center(self) -> tuple[float, float]:
        return self.cx + 0.5, self.cy + 0.5

    @property
    def _axes(self) -> np.ndarray:
        return np.array([[self.fx, 0.0], [self.skew, self.fy]])

    def resized(self: M, width: int, height: int) -> M:
        sx, sy = width / self.width, height / self.height
        x, y = self.center
        return replace(
            self,
            width=width,
            height=height,
            fx=self.fx * sx,
            fy=self.fy * sy,
            cx=x * sx - 0.5,
            cy=y * sy - 0.5,
            skew=self.skew * sx,
            size_guessed=False,
        )


@dataclass(frozen=True)
class OpenCVFisheyeLens(MatrixLens):
    """Kannala and Brandt's model: radius = θ·(1 + k1·θ² + k2·θ⁴ + k3·θ⁶ + k4·θ⁸) focal lengths.

    `distortion` is (k1, k2, k3, k4). Unlike `cv2.fisheye`, this also works past 90 degrees.
    """

    def _radius(self, angle: np.ndarray) -> np.ndarray:
        return angle * polynomial.polyval(angle * angle, (1.0, *self.distortion))


@lru_cache(maxsize=8)
def lens_reach(lens: Lens) -> float:
    """The greatest angle rendered: at the farthest corner, or where the lens ends."""
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * (lens.width, lens.height)
    return float(min(lens.angles(corners).max(), 0.999 * lens.max_angle, _MAX_ANGLE))


def _vectors(name: str, values: ArrayLike, size: int) -> np.ndarray:
    array = np.asarray(values, dtype=np.float64)
    if array.shape[-1:] != (size,):
        raise InputError(f'{name} must have shape (..., {size}), got {array.shape}')
    return array


@lru_cache(maxsize=256)
def _radius_curve(lens: Lens) -> Curve:
    return Curve(lens._radius, np.pi)


#: The front camera of the example calibration that Valeo publishes with WoodScape.
WOODSCAPE_FRONT = PolynomialLens(
    1280, 966, (339.749, -31.988, 48.275, -7.201), cx_offset=3.942, cy_offset=-3.093
)
