"""Flat drawings of the objects, in metres: x to the right of the middle, z up from the ground.

The proportions are those of toys. Real spokes and limbs would be thinner than a pixel in a small
picture, and WoodScape's rings cannot describe the gaps between them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from itertools import pairwise

import numpy as np
import shapely
from shapely import Polygon, affinity, box

#: A shape, and the name of its colour in `scene`'s palette.
Part = tuple[str, Polygon]
#: The parts that make up the silhouette, then the details that are painted within it.
Drawing = tuple[list[Part], list[Part]]
VARIANTS = 3
# Straight edges are cut into steps of this share of the drawing, so that the lens can bend them.
_STEP = 1 / 12


@dataclass(frozen=True)
class Sprite:
    """A drawing ready to project. `points[ends[i - 1]:ends[i]]` is the part in `colors[i]`."""

    silhouette: np.ndarray
    points: np.ndarray
    ends: np.ndarray
    colors: tuple[str, ...]
    extent: float


@cache
def sprite(tag: str, variant: int) -> Sprite:
    """One of the `VARIANTS` drawings of a WoodScape tag."""
    body, details = _DRAWINGS[tag](variant)
    silhouette = Polygon(shapely.union_all([shape for _, shape in body]).exterior)
    extent = float(np.ptp(shapely.get_coordinates(silhouette), axis=0).max())
    parts = [('shade', silhouette), *body, *details]
    rings = [shapely.get_coordinates(shape.segmentize(extent * _STEP)) for _, shape in parts]
    ends = np.cumsum([len(ring) for ring in rings])
    return Sprite(rings[0], np.concatenate(rings), ends, tuple(color for color, _ in parts), extent)


def _shape(*xz: float, rounding: float = 0.0) -> Polygon:
    shape = Polygon(np.reshape(xz, (-1, 2)))
    return shape.buffer(-rounding).buffer(rounding, 3) if rounding else shape


def _disc(x: float, z: float, radius: float) -> Polygon:
    return shapely.Point(x, z).buffer(radius, 6)


def _stroke(width: float, *xz: float) -> Polygon:
    return shapely.LineString(np.reshape(xz, (-1, 2))).buffer(width / 2, 4)


def _wheels(radius: float, *xs: float) -> list[Part]:
    rings = (('tyre', radius), ('metal', radius * 0.52))
    return [(color, _disc(x, radius, r)) for x in xs for color, r in rings]


def _windows(left: float, right: float, low: float, high: float, count: int) -> list[Part]:
    edges = np.linspace(left, right, count + 1)
    return [('glass', box(a + 0.09, low, b - 0.09, high)) for a, b in pairwise(edges)]


def _person(variant: int) -> Drawing:
    stride, hem = ((0.1, 0.78), (0.15, 0.62), (0.09, 0.45))[variant]
    body = [
        ('accent', _stroke(0.24, -0.1, 0.8, -stride, 0.12)),
        ('accent', _stroke(0.24, 0.1, 0.8, stride, 0.12)),
        ('shade', _stroke(0.17, -0.22, 1.26, -0.39, 0.86)),
        ('shade', _stroke(0.17, 0.22, 1.26, 0.39, 0.86)),
        ('skin', _disc(-0.39, 0.83, 0.09)),
        ('skin', _disc(0.39, 0.83, 0.09)),
        ('main', _shape(-0.31, hem, 0.31, hem, 0.24, 1.38, -0.24, 1.38, rounding=0.05)),
        ('skin', _disc(0, 1.53, 0.2)),
    ]
    details = [
        ('hair', _shape(-0.25, 1.48, -0.08, 1.61, 0.25, 1.62, 0.25, 1.8, -0.25, 1.8)),
        ('tyre', box(-0.4, -0.05, 0.4, 0.11)),
        ('white', box(-0.3, 1.05, 0.3, 1.13) if variant == 1 else box(-0.02, hem, 0.02, 1.33)),
    ]
    return body, details


def _rider(variant: int) -> Drawing:
    lean = 0.05 * variant
    body = [
        ('accent', _stroke(0.32, -0.26, 1.02, 0.04, 0.92)),
        ('main', _stroke(0.5, -0.22, 1.2, -0.12 + lean, 1.45)),
        ('shade', _stroke(0.2, -0.06 + lean, 1.45, 0.3, 1.2)),
        ('skin', _disc(lean, 1.78, 0.2)),
    ]
    helmet = _shape(lean - 0.22, 1.72, lean + 0.25, 1.86, lean + 0.2, 2.05, lean - 0.22, 2.05)
    return body, [('white', helmet)]


def _bicycle(variant: int) -> Drawing:
    bar = 1.06 + 0.05 * variant
    body = [
        ('shade', _shape(-0.52, 0.4, -0.05, 0.26, 0.52, 0.4, 0.38, 0.94, -0.28, 0.9)),
        *[('tyre', _disc(x, 0.42, 0.42)) for x in (-0.52, 0.52)],
        *[('white', _disc(x, 0.42, 0.33)) for x in (-0.52, 0.52)],
        ('tyre', _stroke(0.12, -0.4, 0.95, -0.16, 0.95)),
        ('tyre', _stroke(0.12, 0.37, 0.9, 0.33, bar, 0.45, bar)),
    ]
    spokes = [
        ('steel', affinity.rotate(box(x - 0.33, 0.41, x + 0.33, 0.43), angle))
        for x in (-0.52, 0.52)
        for angle in (15, 75, 135)
    ]
    frame = [
        ('main', _stroke(0.1, -0.52, 0.42, -0.27, 0.84, 0.37, 0.88, 0.52, 0.42)),
        ('main', _stroke(0.1, -0.52, 0.42, -0.05, 0.32, 0.37, 0.88)),
        ('main', _stroke(0.1, -0.05, 0.32, -0.27, 0.84)),
    ]
    return body, spokes + frame


def _motorcycle(variant: int) -> Drawing:
    tail = 0.88 + 0.07 * variant
    fairing = _shape(
        *(-0.98, tail, -0.5, 0.55, 0.3, 0.42, 0.92, 0.76, 0.6, 1.12, 0.05, 1.05, -0.25, 0.86),
        rounding=0.03,
    )
    body = [
        *_wheels(0.35, -0.68, 0.7),
        ('steel', _shape(-0.5, 0.7, -0.4, 0.17, 0.36, 0.17, 0.5, 0.7)),
        ('glass', _shape(0.75, 0.92, 0.42, 1.36, 0.26, 1.02)),
        ('main', fairing),
    ]
    details = [
        ('tyre', _stroke(0.16, -0.75, tail - 0.03, -0.25, 0.84, -0.05, 0.93)),
        ('metal', _stroke(0.1, -0.75, 0.42, 0.1, 0.25)),
        ('accent', _shape(0.0, 0.62, 0.3, 0.55, 0.62, 0.85, 0.3, 0.85)),
        ('yellow', _disc(0.78, 0.84, 0.09)),
    ]
    return body, details


def _car(variant: int) -> Drawing:
    back, roof = ((-1.35, -0.75), (-1.8, -1.15), (-1.6, -0.45))[variant]
    hull = _shape(
        *(-1.9, 0.3, 1.9, 0.3, 1.85, 0.92, 1.05, 1.12, 0.4, 1.8, roof, 1.8, back, 1.15, -1.9, 1.05),
        rounding=0.18,
    )
    details = [
        ('glass', _shape(back + 0.3, 1.16, 0.8, 1.16, 0.33, 1.66, roof + 0.1, 1.66)),
        ('main', box(-0.24, 1.1, -0.12, 1.7)),
        ('shade', box(-0.65, 0.25, 0.65, 0.46)),
        ('yellow', box(1.62, 0.7, 1.95, 0.9)),
        ('red', box(-1.95, 0.76, -1.72, 0.98)),
    ]
    return [('main', hull), *_wheels(0.42, -1.15, 1.15)], details


def _van(variant: int) -> Drawing:
    top = 1.95 + 0.08 * variant
    hull = _shape(-2, 0.32, 2, 0.32, 1.95, 1.05, 1.4, 1.25, 0.7, top, -1.85, top, rounding=0.26)
    details = [
        ('glass', _shape(0.1, 1.25, 1.15, 1.25, 0.62, 1.8, 0.1, 1.8)),
        *_windows(-1.6, 0.05, 1.25, 1.8, 1) * (variant > 0),
        ('shade', box(-0.7, 0.25, 0.7, 0.5)),
        ('yellow', box(1.7, 0.78, 2.05, 1.0)),
        ('red', box(-2.05, 0.8, -1.8, 1.1)),
    ]
    return [('main', hull), *_wheels(0.42, -1.2, 1.2)], details


def _bus(variant: int) -> Drawing:
    half = 3.0 + 0.2 * variant
    hull = _shape(
        *(-half, 0.5, half, 0.5, half, 1.7, half - 0.6, 3.2, 0.25 - half, 3.2), rounding=0.5
    )
    details = [
        ('white', box(-half, 2.85, half, 3.3)),
        ('accent', box(-half, 1.3, half, 1.55)),
        *_windows(0.35 - half, half - 1.3, 1.75, 2.7, 4),
        ('glass', box(half - 1.15, 1.45, half, 2.7)),
        ('yellow', box(half - 0.35, 0.85, half, 1.15)),
    ]
    return [('main', hull), *_wheels(0.6, 1.3 - half, half - 1.4)], details


def _tram(variant: int) -> Drawing:
    half = 3.8 + 0.2 * variant
    hull = _shape(
        *(-half, 0, half, 0, half - 0.2, 1.1, half - 1.7, 2.9, 1.7 - half, 2.9, 0.2 - half, 1.1),
        rounding=0.25,
    )
    body = [
        ('steel', _shape(-1.4, 2.8, 1.4, 2.8, 0.3, 3.85, -0.3, 3.85)),
        ('white', hull),
    ]
    details = [
        ('main', box(-half, 0.4, half, 1.35)),
        ('tyre', box(-half, -0.1, half, 0.4)),
        ('tyre', box(-half, 1.6, half, 2.35)),
        *[('main', box(x - 0.35, 0.4, x + 0.35, 2.5)) for x in (-1.4, 1.4)],
        ('steel', box(-0.15, 0, 0.15, 2.9)),
        ('red', _stroke(0.16, -0.7, 3.0, 0, 3.7, 0.7, 3.0)),
    ]
    return body, details


def _truck(variant: int) -> Drawing:
    top = 3.2 + 0.2 * variant
    body = [
        ('tyre', box(-2.7, 0.5, 2.7, 1.1)),
        ('accent', _shape(-2.5, 1.05, 0.8, 1.05, 0.8, top, -2.4, top, -2.9, 2.2)),
        ('main', _shape(0.7, 0.55, 3, 0.55, 2.95, 1.45, 2.2, 1.65, 1.8, 2.5, 0.7, 2.5)),
        *_wheels(0.58, -1.85, -0.75, 1.95),
    ]
    details = [
        *[('white', box(x, 1.25, x + 0.2, top - 0.2)) for x in (-2.1, -1.35, -0.6, 0.15)],
        ('glass', _shape(1.0, 1.65, 2.0, 1.65, 1.7, 2.3, 1.0, 2.3)),
        ('yellow', box(2.7, 1.0, 3.05, 1.3)),
    ]
    return body, details


def _traffic_light(lit: str | None, variant: int) -> Drawing:
    half = 0.34 + 0.03 * variant
    housing = _stroke(2 * half, 0, 2.75, 0, 3.55)
    lamps = [
        (color if color == lit else 'steel', _disc(0, z, 0.21 if color == lit else 0.16))
        for color, z in (('red', 3.58), ('yellow', 3.15), ('green', 2.72))
    ]
    border = 'yellow' if variant else 'white'
    return [(border, housing)], [('tyre', housing.buffer(-0.07)), *lamps]


def _pole(variant: int) -> Drawing:
    half = 0.04 + 0.005 * variant
    return [('steel', box(-half, 0, half, 2.5))], []


def _parked_row(variant: int) -> Drawing:
    """Overlapping grey cars, which an annotator would mark as one region."""
    body = []
    for index in range(3):
        hull, details = _car((variant + index) % VARIANTS)
        for color, shape in [*hull, details[0]]:
            grey = ('metal', 'steel')[index % 2] if color == 'main' else color
            body.append((grey, affinity.translate(shape, 1.7 * (index - 1))))
    return body, []


_DRAWINGS: dict[str, Callable[[int], Drawing]] = {
    'person': _person,
    'rider': _rider,
    'bicycle': _bicycle,
    'motorcycle': _motorcycle,
    'car': _car,
    'van': _van,
    'bus': _bus,
    'train/tram': _tram,
    'truck': _truck,
    'traffic_light_red': partial(_traffic_light, 'red'),
    'traffic_light_yellow': partial(_traffic_light, 'yellow'),
    'traffic_light_green': partial(_traffic_light, 'green'),
    'unknown_traffic_light': partial(_traffic_light, None),
    'pole': _pole,
    'grouped_vehicles': _parked_row,
}
