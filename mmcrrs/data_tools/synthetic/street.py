"""The backdrop: sky, buildings, trees, pavement and road markings, in muted colours."""

import colorsys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from .camera import Camera

# Buildings further round than this are out of sight, and one right behind the lens would turn
# inside out in the projection.
_MAX_BEARING = np.radians(118)
_LENGTH = 60.0
_CIRCLE = np.stack([f(np.linspace(0, 2 * np.pi, 120, endpoint=False)) for f in (np.cos, np.sin)], 1)


@dataclass(frozen=True)
class Patch:
    """Image polygons (n, V, 2) of one RGB colour. Those with a `tag` are labelled."""

    rings: np.ndarray
    color: np.ndarray
    tag: str | None = None


def hsv(hue: float, saturation: float, value: float) -> np.ndarray:
    """An RGB colour from 0 to 255."""
    return 255 * np.array(colorsys.hsv_to_rgb(hue % 1, saturation, value))


def draw_street(camera: Camera, half_width: float, rng: np.random.Generator) -> list[Patch]:
    """The backdrop from far to near, with house fronts `half_width` from the centre line."""
    return [
        *_sky(camera, rng),
        *_ground(camera, half_width, rng),
        *_houses(camera, half_width, rng),
        *_trees(camera, half_width, rng),
    ]


def draw_floor(camera: Camera) -> list[Patch]:
    """A tiled hall, in the place of a street."""
    corners = np.arange(-12, 18, 2)
    tiles = np.concatenate(
        [_rectangles(corners + shift, corners + shift, 1, 1) for shift in (0, 1)]
    )
    return [
        Patch(np.array([[[0, 0], [2e3, 0], [2e3, 2e3], [0, 2e3]]]), hsv(0.1, 0.08, 0.8)),
        Patch(_below(camera, -8), hsv(0.1, 0.1, 0.58)),
        Patch(_on_ground(camera, tiles), hsv(0.1, 0.1, 0.54)),
    ]


def _sky(camera: Camera, rng: np.random.Generator) -> Iterator[Patch]:
    zenith = hsv(rng.uniform(0.55, 0.62), rng.uniform(0.15, 0.55), rng.uniform(0.78, 0.95))
    haze = hsv(rng.choice([0.08, 0.56]), rng.uniform(0.05, 0.2), 0.95)
    yield Patch(np.array([[[0, 0], [2e3, 0], [2e3, 2e3], [0, 2e3]]]), zenith, 'sky')
    # Each band is all that lies below an elevation. Higher ones would reach behind the lens.
    for elevation, share in ((15, 0.15), (12, 0.3), (9, 0.5), (6, 0.7), (3, 0.9)):
        yield Patch(_below(camera, elevation), zenith + share * (haze - zenith))


def _below(camera: Camera, degrees: float) -> np.ndarray:
    directions = np.column_stack([_CIRCLE, np.full(len(_CIRCLE), np.tan(np.radians(degrees)))])
    return camera.project(camera.position + directions)[None]


def _ground(camera: Camera, half_width: float, rng: np.random.Generator) -> Iterator[Patch]:
    asphalt = hsv(rng.uniform(0.55, 0.7), rng.uniform(0, 0.1), rng.uniform(0.47, 0.6))
    paint, kerb = asphalt * 0.4 + 150, half_width - 3
    yield Patch(_below(camera, 0), hsv(rng.uniform(0.2, 0.3), 0.25, 0.55), 'green_strip')
    yield Patch(_strips(camera, [-half_width], 2 * half_width), asphalt * 0.6 + (96, 88, 74))
    yield Patch(_strips(camera, [-kerb - 0.25], 2 * kerb + 0.5), paint)
    yield Patch(_strips(camera, [-kerb], 2 * kerb), asphalt, 'road_surface')
    for x, y, width, length, shade in rng.uniform(
        (-kerb, -12, 0.6, 1, 0.9), (kerb - 2.5, 12, 2.5, 5, 1.08), (6, 5)
    ):
        yield Patch(_on_ground(camera, _rectangles([x], [y], width, length)), asphalt * shade)
    yield Patch(_strips(camera, [0.4 - kerb, kerb - 0.52], 0.12), paint)
    starts = np.arange(-36, 36, 4) + rng.uniform(0, 4)
    lanes = np.array([-0.5, 0, 0.5]) * kerb
    yield Patch(_on_ground(camera, _rectangles(lanes, starts, 0.14, 2)), paint)
    if rng.random() < 0.35:
        bars = _rectangles(np.arange(1 - kerb, kerb - 1.3), [rng.uniform(-8, 6)], 0.5, 2.5)
        yield Patch(_on_ground(camera, bars), paint)


def _strips(camera: Camera, lefts: list[float], width: float) -> np.ndarray:
    """Bands along the whole street, sampled most densely beside the camera."""
    ys = 2 * np.sinh(np.linspace(-5.5, 5.5, 81))
    side = np.column_stack([np.zeros_like(ys), ys])
    ring = np.concatenate([side, side[::-1] + np.array([width, 0])])
    return _on_ground(camera, np.stack([ring + np.array([left, 0]) for left in lefts]))


def _on_ground(camera: Camera, rings: np.ndarray) -> np.ndarray:
    return camera.project(np.insert(rings, 2, 0, axis=-1))


def _on_wall(camera: Camera, x: float, rings: np.ndarray) -> np.ndarray:
    return camera.project(np.insert(rings, 0, x, axis=-1))


def _rectangles(us: ArrayLike, vs: ArrayLike, du: float, dv: float, steps: int = 8) -> np.ndarray:
    """A grid of rectangles with their low corners at `us` x `vs`, and `steps` points a side."""
    corners = np.array([(u, v) for u in np.ravel(us) for v in np.ravel(vs)])
    return corners.reshape(-1, 1, 2) + _square(steps) * (du, dv)


@cache
def _square(steps: int) -> np.ndarray:
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]])
    return np.concatenate([np.linspace(a, b, steps, endpoint=False) for a, b in pairwise(corners)])


def _houses(camera: Camera, half_width: float, rng: np.random.Generator) -> Iterator[Patch]:
    for x in (-half_width, half_width):
        start = -_LENGTH
        while start < _LENGTH:
            bays, floors = rng.integers(3, 6), rng.integers(2, 6)
            y, length = start, 2.6 * bays
            start += length + (rng.uniform(3, 8) if rng.random() < 0.2 else 0)
            bearings = camera.bearing(x, y), camera.bearing(x, y + length)
            if min(bearings) > _MAX_BEARING or sum(bearings) > 2.3 * _MAX_BEARING:
                continue
            wall = hsv(rng.uniform(-0.02, 0.16), rng.uniform(0.05, 0.3), rng.uniform(0.58, 0.85))
            top = 3.0 * floors + 0.6
            front = _rectangles([y], [0], length, top, 12)
            cornice = _rectangles([y], [top - 0.4], length, 0.4, 12)
            windows = _rectangles(
                y + 0.7 + 2.6 * np.arange(bays), 1.1 + 3 * np.arange(floors), 1.2, 1.6, 2
            )
            yield Patch(_on_wall(camera, x, front), wall, 'construction')
            yield Patch(_on_wall(camera, x, cornice), wall * 0.78)
            yield Patch(_on_wall(camera, x, windows), wall * 0.5 + (18, 32, 48))


def _trees(camera: Camera, half_width: float, rng: np.random.Generator) -> Iterator[Patch]:
    for y in sorted(rng.uniform(-22, 22, 6), key=abs, reverse=True):
        x = (half_width - 0.3) * rng.choice([-1, 1])
        if camera.bearing(x, y) > np.pi / 2:
            continue
        leaves = hsv(rng.uniform(0.2, 0.33), 0.36, rng.uniform(0.42, 0.55))
        yield Patch(_on_wall(camera, x, _rectangles([y - 0.15], [0], 0.3, 4)), hsv(0.08, 0.3, 0.42))
        for dy, z, radius, shade in (
            (-0.9, 4.2, 1.3, 0.88),
            (0.9, 4.3, 1.3, 1),
            (0, 5.3, 1.5, 1.1),
        ):
            crown = _CIRCLE[None, ::5] * radius + (y + dy, z)
            yield Patch(_on_wall(camera, x, crown), leaves * shade)
