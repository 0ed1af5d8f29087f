"""The lines and zones that a user has drawn on one frame, as a LabelMe file."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely

from ..errors import InputError, Layout, naming, require_layout
from ..files import read_json
from ..geometry.outlines import repair
from ..likeness import DIGEST_LENGTH
from ..pairing import plain_name

MAX_POINTS = 10_000
# The least and the most points of each type of shape.
LINES = {'line': (2, 2), 'linestrip': (2, MAX_POINTS)}
AREAS = {
    'polygon': (3, MAX_POINTS),
    'rectangle': (2, 4),
    'circle': (2, 2),
    'oriented_rectangle': (4, 4),
    'rotation': (4, 4),
}
IGNORE, PRIVATE = 'ignore', 'private'


class _Shape(Layout):
    label: str
    points: list[tuple[float, float]]
    shape_type: str | None = None


class _File(Layout):
    shapes: list[_Shape]
    imageWidth: float | None = None
    imageHeight: float | None = None


class Region(NamedTuple):
    """A named `LineString`, or an area."""

    name: str
    shape: shapely.Geometry


def _shape(kind: str, points: np.ndarray) -> shapely.Geometry:
    if kind not in LINES | AREAS:
        raise InputError(f'a {kind} is neither a line nor a zone: draw a line or a polygon')
    least, most = (LINES | AREAS)[kind]
    if not least <= len(points) <= most:
        raise InputError(f'a {kind} cannot have {len(points)} point(s)')
    if not (np.abs(points) < 1e6).all():
        raise InputError('a coordinate is not a number of pixels')
    if kind in LINES:
        if not np.ptp(points, axis=0).any():
            raise InputError('it has no length')
        return shapely.remove_repeated_points(shapely.LineString(points))
    if kind == 'circle':
        area = shapely.Point(points[0]).buffer(np.hypot(*(points[1] - points[0])))
    elif kind == 'rectangle':
        corners = shapely.multipoints(points)
        area = corners.envelope if len(points) == 2 else corners.convex_hull
    else:
        (area,) = repair([shapely.Polygon(points)])
    if not area.area:
        raise InputError('it has no area')
    return area


@dataclass(frozen=True)
class Regions:
    """Where to count, in a frame's pixels.

    Attributes:
        lines: those that share a name are added up.
        zones: one for each name.
        ignored: the areas in which nothing is an object, which include `private`.
        private: the areas whose pixels must not be seen.
        size: the width and height of the frame that they were drawn on, if known.
        source: what an error calls them.
    """

    lines: tuple[Region, ...] = ()
    zones: tuple[Region, ...] = ()
    ignored: shapely.Geometry | None = None
    private: shapely.Geometry | None = None
    size: tuple[float, float] | None = None
    source: str = 'the regions'

    @classmethod
    def read(cls, path: str | Path) -> 'Regions':
        """From a LabelMe file. Areas that share a name are one zone."""
        content = read_json(path)
        lines, areas = list[Region](), dict[str, list[shapely.Geometry]]()
        with naming(path):
            require_layout(content, _File)
            if not content['shapes']:
                raise InputError('it has no shapes: draw a line or a polygon')
            if sum(len(entry['points']) for entry in content['shapes']) > MAX_POINTS:
                raise InputError(f'its shapes have more than {MAX_POINTS:,} points')
            for number, entry in enumerate(content['shapes'], 1):
                name, kind = entry['label'].strip(), entry.get('shape_type') or 'polygon'
                reserved = plain_name(name) in (IGNORE, PRIVATE)
                with naming(f'shape {number} ({name!r})'):
                    shape = _shape(kind, np.array(entry['points'], float))
                    if not name:
                        raise InputError('it needs a name')
                    if kind in AREAS:
                        areas.setdefault(plain_name(name) if reserved else name, []).append(shape)
                    elif reserved:
                        raise InputError('that name is for an area, and this is a line')
                    else:
                        lines.append(Region(name, shape))
        private = areas.pop(PRIVATE, [])
        ignored = areas.pop(IGNORE, []) + private
        width, height = content.get('imageWidth') or 0, content.get('imageHeight') or 0
        return cls(
            tuple(lines),
            tuple(Region(name, shapely.union_all(parts)) for name, parts in areas.items()),
            shapely.union_all(ignored) if ignored else None,
            shapely.union_all(private) if private else None,
            (width, height) if width > 0 and height > 0 else None,
            str(path),
        )

    def digest(self) -> str:
        """Equal for equal regions, however their file was saved."""
        named = [(name, shape.wkb_hex) for name, shape in (*self.lines, *self.zones)]
        rest = shapely.to_wkb([self.ignored, self.private], hex=True).tolist(), self.size
        return hashlib.sha256(ascii((named, rest)).encode()).hexdigest()[:DIGEST_LENGTH]

    def fitted(self, size: tuple[int, int]) -> 'Regions':
        """For frames of this size, which may be a larger or smaller copy of the one drawn on."""
        factors = np.divide(size, self.size or size)
        if abs(factors[0] / factors[1] - 1) > 0.02:
            drawn, given = ('{:g}x{:g}'.format(*own) for own in (self.size or size, size))
            raise InputError(
                f'{self.source}: it was drawn on a picture of {drawn}, and the frames have '
                f'another shape, {given}. Draw it on one of them.'
            )

        def scaled(shape: shapely.Geometry | None) -> shapely.Geometry:
            shape = shapely.transform(shape, lambda points: points * factors)
            shapely.prepare(shape)
            return shape

        return Regions(
            tuple(Region(name, scaled(shape)) for name, shape in self.lines),
            tuple(Region(name, scaled(shape)) for name, shape in self.zones),
            scaled(self.ignored),
            scaled(self.private),
            size,
            self.source,
        )
