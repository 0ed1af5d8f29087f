"""Labels that are boxes, and outlines that a model has made from them.

In a COCO file a box is an annotation with no `segmentation`. A made outline keeps its box, and
names its model in `labelled_by`.
"""

import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import shapely

from ..errors import InputError, Layout, require_layout
from ..geometry.outlines import as_outlines, clip_outlines
from .box_fields import is_box
from .coco_file import IGNORE_CLASS, CocoFile, Json
from .records import parse_ring

_CORNERS = np.array([(-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5)])


class _Fields(Layout):
    bbox: list[float] | None = None
    rotated_box: tuple[float, float, float, float, float] | None = None


class Box(NamedTuple):
    """A centre and a size. `turn` is in degrees clockwise, and None among upright boxes."""

    x: float
    y: float
    width: float
    height: float
    turn: float | None = None

    @classmethod
    def around(cls, points: np.ndarray, rotated: bool = False) -> 'Box':
        """The smallest upright or rotated box around points (n, 2)."""
        if not np.isfinite(points).all():
            raise InputError('a coordinate is not a finite number')
        low, size, turn = points.min(0), np.ptp(points, axis=0), None
        centre = size / 2
        if rotated:
            centre, size, turn = cv2.minAreaRect((points - low).astype(np.float32))
            quarters = round(turn / 90)  # Of the ways to describe it, take the least turned.
            size, turn = np.roll(size, quarters), turn - 90 * quarters
        return cls._make([*np.append(low + centre, size).tolist(), turn])

    @property
    def kind(self) -> str:
        return 'upright' if self.turn is None else 'rotated'

    @property
    def corners(self) -> np.ndarray:
        """(4, 2), clockwise from its own top left."""
        cos, sin = np.cos(np.radians(self.turn or 0)), np.sin(np.radians(self.turn or 0))
        return (_CORNERS * self[2:4]) @ [[cos, sin], [-sin, cos]] + self[:2]

    @property
    def outline(self) -> shapely.Polygon:
        """Empty if it has no area."""
        return shapely.Polygon(self.corners if min(self[2:4]) > 0 else None)

    def inside(self, size: Sequence[int]) -> shapely.Geometry:
        """The part of its outline that lies in an image of this width and height."""
        return clip_outlines(as_outlines([self.outline]), *size)[0]

    def fields(self) -> Json:
        """Its part of a COCO annotation. `bbox` is always upright, as other tools expect."""
        low, high = self.corners.min(0), self.corners.max(0)
        own = dict(bbox=np.round([*low, *(high - low)], 4).tolist(), area=self.width * self.height)
        turned = {} if self.turn is None else dict(rotated_box=[round(v or 0, 4) for v in self])
        return dict(own, segmentation=[], **turned)


def read_box(annotation: Json) -> Box:
    """The box of one of a `CocoFile`'s annotations: `rotated_box`, or a `bbox` and CVAT's turn."""
    require_layout(annotation, _Fields)
    values = annotation.get('rotated_box') or annotation.get('bbox') or []
    if len(values) not in (4, 5) or not np.isfinite(values).all():
        raise InputError('it has no segmentation, and no bbox of 4 numbers, or 5 if it is rotated')
    if len(values) == 5:
        return Box(*values)
    (x, y, width, height), attributes = values, annotation.get('attributes')
    turn = attributes.get('rotation') if isinstance(attributes, dict) else None
    turn = turn if isinstance(turn, int | float) and 0 < abs(turn) <= 360 else None
    return Box(x + width / 2, y + height / 2, abs(width), abs(height), turn)


def rectangle(annotation: Json) -> Box | None:
    """The box that an annotation's outline is, if it is a rectangle by four corners."""
    match annotation.get('segmentation'):
        case [list() as ring] if len(ring) in (8, 10) and not annotation.get('labelled_by'):
            points = parse_ring(ring)
            boxes = Box.around(points), Box.around(points, rotated=True)
            area = shapely.Polygon(points).area
            return next((box for box in boxes if 0 < 0.99 * box.outline.area <= area), None)
    return None


def refuse_boxes(
    file: CocoFile, annotations: Iterable[Json], folder: str | Path | None = None
) -> None:
    """Stop if any of these objects has only a box, and say how to get its outline.

    `folder` holds the images, if the user has had to name it.
    """
    boxes = [a for a in annotations if is_box(a)]
    if boxes := [a for a in boxes if file.names.get(a['category_id']) != IGNORE_CLASS]:
        images = dict(zip((i['id'] for i in file.images), file.file_names, strict=True))
        paths = [file.path, file.path.with_stem(f'{file.path.stem}_outlines')]
        words = [*paths, '--images', folder] if folder else paths
        raise InputError(
            f'{len(boxes)} object(s) have a box and no outline, first in '
            f'{images.get(boxes[0]["image_id"])}. A model would learn to draw boxes, so outline '
            f'them:\n  mmcrrs outline_boxes {shlex.join(map(str, words))}'
        )
