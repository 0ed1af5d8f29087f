"""The uncertainty of a place on the ground, as a covariance and as an ellipse.

An ellipse is half its length and half its width in metres, and the degrees from x to its length.
"""

import numpy as np

# A normal distribution in the plane has 95% of its weight within this many standard deviations.
SPREAD = np.sqrt(-2 * np.log(0.05))


def _turns(degrees: np.ndarray) -> np.ndarray:
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.stack([cos, -sin, sin, cos], -1).reshape(-1, 2, 2)


def covariances(ellipses: np.ndarray) -> np.ndarray:
    """From (n, 3) to (n, 2, 2)."""
    axes = _turns(ellipses[:, 2]) * ellipses[:, None, :2] / SPREAD
    return axes @ axes.transpose(0, 2, 1)


def ellipses_of(matrices: np.ndarray) -> np.ndarray:
    """The inverse of `covariances`. The angle is from 0 to 180."""
    (a, b), (_, c) = matrices.transpose(1, 2, 0)
    mean, gap = (a + c) / 2, np.hypot((a - c) / 2, b)
    halves = SPREAD * np.sqrt([mean + gap, mean - gap])
    return np.stack([*halves, np.degrees(np.arctan2(2 * b, a - c)) / 2 % 180], 1)


def rings(places: np.ndarray, ellipses: np.ndarray, vertices: int = 24) -> np.ndarray:
    """Their outlines (n, vertices, 2), about these places (n, 2)."""
    angles = np.arange(vertices) * 2 * np.pi / vertices
    circle = np.stack([np.cos(angles), np.sin(angles)], 1)
    turned = (circle * ellipses[:, None, :2]) @ _turns(ellipses[:, 2]).transpose(0, 2, 1)
    return places[:, None] + turned
