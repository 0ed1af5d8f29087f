"""Omnidirectional lens models: the sphere models, and Scaramuzza's polynomial."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.polynomial import polynomial

from ..errors import InputError, require_positive
from .curve import Curve
from .lens import Lens, MatrixLens

# A sphere model's radius has no bound where its divisor nears zero. It ends at this one.
_MIN_DIVISOR = 0.01
# Tangential terms are small, so a few rounds undo them to this many focal lengths.
_MAX_ROUNDS, _SETTLED = 20, 1e-7
# Scaramuzza's polynomial is followed out to this many focal lengths.
_MAX_RADIUS = 10


@dataclass(frozen=True)
class SphereLens(MatrixLens):
    """Three models in one formula. A ray θ off axis lands m focal lengths from the centre:

        z = cos θ + xi,    m = sin θ / (alpha·√(beta·sin²θ + z²) + (1 - alpha)·z)

    Mei's model, that of `cv2.omnidir`, has only `xi`, and then a pinhole's `distortion`
    (k1, k2, p1, p2). The double sphere has `xi` and `alpha`, and the extended unified model has
    `alpha` and `beta`.
    """

    xi: float = 0.0
    alpha: float = 0.0
    beta: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive('beta', self.beta)
        if self.xi <= -1:
            raise InputError(f'xi must be greater than -1, got {self.xi:g}')
        if not 0 <= self.alpha <= 1:
            raise InputError(f'alpha must be from 0 to 1, got {self.alpha:g}')

    def _undistorted(self, angle: np.ndarray) -> np.ndarray:
        sine, z = np.sin(angle), np.cos(angle) + self.xi
        divisor = self.alpha * np.sqrt(self.beta * sine * sine + z * z) + (1 - self.alpha) * z
        return sine / np.where(divisor >= _MIN_DIVISOR, divisor, np.nan)

    def _radius(self, angle: np.ndarray) -> np.ndarray:
        m = self._undistorted(angle)
        return m * polynomial.polyval(m * m, (1.0, *self.distortion[:2]))

    def _tangential(self, angle: np.ndarray, outwards: np.ndarray) -> np.ndarray:
        pull = np.array(self.distortion[:1:-1])  # p2 acts along x, and p1 along y.
        return self._undistorted(angle) ** 2 * (pull + 2 * (outwards @ pull)[..., None] * outwards)

    def _offset(self, angle: np.ndarray, outwards: np.ndarray) -> np.ndarray:
        return super()._offset(angle, outwards) + self._tangential(angle, outwards)

    def _polar(self, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        shift = np.zeros(2)
        for _ in range(_MAX_ROUNDS):
            polar = super()._polar(offsets - shift)
            shift, last = self._tangential(*polar), shift
            if not (abs(shift - last) > _SETTLED).any():
                break
        return polar


@dataclass(frozen=True)
class ScaramuzzaLens(Lens):
    """OCamCalib's model: the point (x, y), at radius r, sees along (x, y, -a0 - a1·r - a2·r² ...).

    `coefficients` is (a0, a1, ...). That point is the pixel (cx + c·x + d·y, cy + e·x + y).
    """

    coefficients: tuple[float, ...]
    cx: float
    cy: float
    c: float = 1.0
    d: float = 0.0
    e: float = 0.0

    def __post_init__(self) -> None:
        object.__setattr__(self, 'coefficients', tuple(map(float, self.coefficients)))
        super().__post_init__()
        if not self.coefficients or self.coefficients[0] >= 0:
            raise InputError(
                "the polynomial's first coefficient must be below 0, as OCamCalib writes it"
            )
        require_positive('c - d·e', self.c - self.d * self.e)

    @classmethod
    def with_axes(
        cls,
        size: tuple[int, int],
        coefficients: tuple[float, ...],
        centre: tuple[float, float],
        axes: np.ndarray,
    ) -> 'ScaramuzzaLens':
        """From any matrix that takes a point (a row) to pixels."""
        (c, e), (d, unit) = axes.tolist()
        require_positive('the scale of y', unit)
        scaled = tuple(a * unit ** (1 - power) for power, a in enumerate(coefficients))
        return cls(*size, scaled, *centre, c / unit, d / unit, e / unit)

    @property
    def center(self) -> tuple[float, float]:
        return self.cx + 0.5, self.cy + 0.5

    @property
    def max_angle(self) -> float:
        return _angle_curve(self.coefficients).top

    @property
    def _axes(self) -> np.ndarray:
        return np.array([[self.c, self.e], [self.d, 1.0]])

    def _radius(self, angle: np.ndarray) -> np.ndarray:
        return _angle_curve(self.coefficients).inverse(angle)

    def _angle(self, radius: np.ndarray) -> np.ndarray:
        end = _angle_curve(self.coefficients).end
        return _off_axis(np.minimum(radius, end), self.coefficients)

    def resized(self, width: int, height: int) -> 'ScaramuzzaLens':
        if (width, height) == (self.width, self.height):
            return self
        zoom = np.array([width / self.width, height / self.height])
        x, y = (zoom * self.center - 0.5).tolist()
        return self.with_axes((width, height), self.coefficients, (x, y), self._axes * zoom)


def _off_axis(radius: np.ndarray, coefficients: tuple[float, ...]) -> np.ndarray:
    return np.arctan2(radius, -polynomial.polyval(radius, coefficients))


@lru_cache(maxsize=256)
def _angle_curve(coefficients: tuple[float, ...]) -> Curve:
    return Curve(lambda radius: _off_axis(radius, coefficients), -_MAX_RADIUS * coefficients[0])
