"""Where a camera stands above the ground, and which way it looks.

Vehicle coordinates are WoodScape's: x forward, y left and z up, in metres. The ground is z = 0.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy
from numpy.typing import ArrayLike

from ..errors import InputError

#: In metres. From higher up a fisheye makes out nobody, so the unit is the likelier mistake.
MAX_HEIGHT = 100


def looking(heading: float, pitch: float = 0.0, roll: float = 0.0) -> np.ndarray:
    """A camera's right, down and forward as the columns of a matrix, in vehicle coordinates.

    In radians, `heading` turns it left, `pitch` down, and `roll` clockwise as seen from behind.
    """
    level = np.array([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])
    return (
        scipy.spatial.transform.Rotation.from_euler('ZYX', [heading, pitch, roll]).as_matrix()
        @ level
    )


@dataclass(frozen=True)
class Pose:
    """The map from camera to vehicle coordinates: a rotation (x, y, z, w) and then a shift."""

    quaternion: tuple[float, ...]
    translation: tuple[float, ...]

    def __post_init__(self) -> None:
        for name, count in (('quaternion', 4), ('translation', 3)):
            values = getattr(self, name)
            if len(values) != count or not np.isfinite(values).all():
                raise InputError(f'{name} must be {count} finite numbers, got {list(values)[:9]}')
        if not (length := math.hypot(*self.quaternion)):
            raise InputError('quaternion must not be all zeros')
        if abs(length - 1) > 1e-9:
            object.__setattr__(self, 'quaternion', tuple(q / length for q in self.quaternion))
        if (height := self.translation[2]) <= 0:
            raise InputError(f'the camera must be above the ground, but its height is {height:g} m')
        if height > MAX_HEIGHT:
            unit, metre = ('millimetres', 1000) if height >= 1000 else ('centimetres', 100)
            raise InputError(
                f'the camera may be up to {MAX_HEIGHT} m high, but its height is {height:g} m. '
                f'Give its place in metres: if that is {unit}, the height is {height / metre:g}'
            )

    @classmethod
    def from_axes(cls, axes: np.ndarray, position: ArrayLike) -> 'Pose':
        """From the camera's `axes` and its place."""
        quaternion = scipy.spatial.transform.Rotation.from_matrix(axes).as_quat()
        return cls(tuple(quaternion.tolist()), tuple(np.asarray(position, float).tolist()))

    @classmethod
    def stated(cls, values: Sequence[float]) -> 'Pose':
        """From pitch and roll in degrees, and height. The camera is over the origin, facing x."""
        numbers = np.shape(values) == (3,) and np.asarray(values).dtype.kind in 'iuf'
        if not (numbers and abs(values[0]) <= 90 and abs(values[1]) <= 360):
            raise InputError(
                'a pose is a pitch from -90 to 90 degrees, a roll in degrees and a height in '
                f'metres, got {values!r}'
            )
        return cls.from_axes(looking(0, *np.radians(values[:2])), (0, 0, values[2]))

    def placed(self, x: float, y: float, heading: float) -> 'Pose':
        """Turned left about the origin by `heading` degrees, and then moved by x and y."""
        if not np.isfinite([x, y, heading]).all():
            raise InputError(f'a place is x and y in metres and a heading, got {x, y, heading}')
        turn = scipy.spatial.transform.Rotation.from_euler('Z', heading, degrees=True).as_matrix()
        return Pose.from_axes(turn @ self.axes, turn @ self.translation + (x, y, 0))

    @property
    def axes(self) -> np.ndarray:
        """As for `looking`."""
        return scipy.spatial.transform.Rotation.from_quat(self.quaternion).as_matrix()

    @property
    def pitch(self) -> float:
        """Radians by which the optical axis points below the horizon."""
        return float(-np.arcsin(self.axes[2, 2].clip(-1, 1)))

    @property
    def heading(self) -> float:
        """Radians from x to the optical axis, or if that is vertical to the image's top."""
        x, y, _ = self.axes[:, 2] - 1e-6 * self.axes[:, 1]
        return float(np.arctan2(y, x))
