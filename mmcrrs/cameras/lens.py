"""Fisheye lens models: from a ray to a point in the image, and back.

Rays are in the camera frame: x right, y down, z along the optical axis. Points are continuous
pixel coordinates, in which pixel (0, 0) covers [0, 1] x [0, 1]. Calibration files count pixel
centres from 0 instead, so their coordinates are 0.5 lower.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields, replace
from functools import lru_cache

import numpy as np
from numpy.polynomial import polynomial
from numpy.typing import ArrayLike

from ..errors import InputError, require_positive

# A table this fine starts Newton's method so close that two steps reach rounding error.
_TABLE_SIZE = 2048
_NEWTON_STEPS = 2
_GRID_SEARCHES = 4
# Straight behind the lens one ray becomes a whole circle, which no outline can follow.
_MAX_ANGLE = np.radians(170)


@dataclass(frozen=True)
class Lens(ABC):
    """A lens whose image radius is a polynomial in the angle off the optical axis."""

    width: int
    height: int

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if not np.isfinite(value).all():
                raise InputError(f'{field.name} must be finite, got {value!r}')
        require_positive('width', self.width)
        require_positive('height', self.height)

    @property
    @abstractmethod
    def center(self) -> tuple[float, float]:
        """Where the optical axis meets the image."""

    @property
    @abstractmethod
    def _series(self) -> tuple[float, ...]:
        """The radius as coefficients of 1, θ, θ², ..."""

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
        return float(_radius_table(self._series)[0][-1])

    def project(self, rays: ArrayLike) -> np.ndarray:
        """Map rays (..., 3) of any length to points (..., 2).

        The result means nothing for a ray past `max_angle`.
        """
        rays = _vectors('rays', rays, 3)
        off_axis = np.hypot(rays[..., 0], rays[..., 1])
        radius = polynomial.polyval(np.arctan2(off_axis, rays[..., 2]), self._series)
        gain = radius / np.where(off_axis > 0, off_axis, 1)
        return (rays[..., :2] * gain[..., None]) @ self._axes + self.center

    def unproject(self, points: ArrayLike) -> np.ndarray:
        """Map points (..., 2) to unit rays (..., 3), which lie at most `max_angle` off axis."""
        offsets = self._offsets(points)
        angle = _invert(self._series, np.hypot(offsets[..., 0], offsets[..., 1]))
        bearing = np.arctan2(offsets[..., 1], offsets[..., 0])
        sine = np.sin(angle)
        return np.stack([sine * np.cos(bearing), sine * np.sin(bearing), np.cos(angle)], axis=-1)

    def angles(self, points: ArrayLike) -> np.ndarray:
        """Radians off axis of points (..., 2). A point that no ray reaches gets `max_angle`."""
        offsets = self._offsets(points)
        return _invert(self._series, np.hypot(offsets[..., 0], offsets[..., 1]))

    def _offsets(self, points: ArrayLike) -> np.ndarray:
        return (_vectors('points', points, 2) - self.center) @ np.linalg.inv(self._axes)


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

    @property
    def _series(self) -> tuple[float, ...]:
        return (0.0, *self.coefficients)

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
class OpenCVFisheyeLens(Lens):
    """OpenCV's model: radius = θ·(1 + k1·θ² + k2·θ⁴ + k3·θ⁶ + k4·θ⁸) focal lengths.

    `fx`, `fy`, `cx`, `cy` and `skew` are the entries of OpenCV's camera matrix, unchanged, and
    `distortion` is (k1, k2, k3, k4). Unlike `cv2.fisheye`, this also works past 90 degrees.
    """

    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = (0.0, 0.0, 0.0, 0.0)
    skew: float = 0.0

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
    def _series(self) -> tuple[float, ...]:
        k1, k2, k3, k4 = self.distortion
        return (0.0, 1.0, 0.0, k1, 0.0, k2, 0.0, k3, 0.0, k4)

    @property
    def _axes(self) -> np.ndarray:
        return np.array([[self.fx, 0.0], [self.skew, self.fy]])

    def resized(self, width: int, height: int) -> 'OpenCVFisheyeLens':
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
        )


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


def _first_turn(series: tuple[float, ...]) -> float:
    """The first angle at which the radius stops growing, or π.

    This searches ever finer grids, because `polyroots` loses the small roots of a series whose
    last coefficient is almost zero.
    """
    derivative, low, high = polynomial.polyder(series), 0.0, np.pi
    for _ in range(_GRID_SEARCHES):
        angles = np.linspace(low, high, _TABLE_SIZE)
        flat = np.flatnonzero(polynomial.polyval(angles[1:], derivative) <= 0)
        if not len(flat):
            break
        low, high = angles[flat[0] : flat[0] + 2]
    return float(high)


@lru_cache(maxsize=256)
def _radius_table(series: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Angles over the range in which the radius grows, and their radii."""
    angles = np.linspace(0, _first_turn(series), _TABLE_SIZE)
    return angles, polynomial.polyval(angles, series)


def _invert(series: tuple[float, ...], radius: np.ndarray) -> np.ndarray:
    """The angle at which the series reaches `radius`."""
    angles, radii = _radius_table(series)
    angle = np.interp(radius, radii, angles)
    # Where the radius turns, the slope is zero and Newton's method would leap; the table is
    # already exact enough there, as the radius hardly changes.
    refine = angle < angles[-2]
    derivative = polynomial.polyder(series)
    for _ in range(_NEWTON_STEPS):
        slope = np.where(refine, polynomial.polyval(angle, derivative), np.inf)
        angle = angle - (polynomial.polyval(angle, series) - radius) / slope
    return angle


#: The front camera of the example calibration that Valeo publishes with WoodScape.
WOODSCAPE_FRONT = PolynomialLens(
    1280, 966, (339.749, -31.988, 48.275, -7.201), cx_offset=3.942, cy_offset=-3.093
)
