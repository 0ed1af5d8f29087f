"""How a COCO file gives its boxes. Each tool writes a `bbox` of five numbers in its own way."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec

from ..errors import InputError, require_choice

Json = dict[str, Any]
Five = tuple[float, float, float, float, float]

KEY = 'rotated_boxes'


class _Form(NamedTuple):
    """Whether a box starts with its top left before turning, and its unit in degrees clockwise."""

    from_corner: bool
    unit: float


FORMS = {
    'cepdof': _Form(False, 1),
    'detectron2': _Form(False, -1),
    'mmrotate': _Form(False, math.degrees(1)),
    'odtk': _Form(True, -math.degrees(1)),
}


def could_be_radians(angles: Iterable[float]) -> bool:
    """Boxes that all lean by less than 6.3° are no likelier than angles in radians."""
    return all(abs(angle) <= 2 * math.pi + 0.01 for angle in angles)


def _parsed(value: Any, layout: Any) -> Any:
    """None if it does not fit. Whoever reads the annotation will name such a fault."""
    try:
        return msgspec.convert(value, layout)
    except msgspec.ValidationError:
        return None


def _from_corners(segmentation: Any) -> list[float] | None:
    """ODTK's validation files also give a box's four corners, as pairs."""
    corners = _parsed(segmentation, list[tuple[float, float]])
    if not corners or len(corners) != 4:
        return None
    a, b, c, _ = corners
    turn = math.degrees(math.atan2(b[1] - a[1], b[0] - a[0]))
    return [(a[0] + c[0]) / 2, (a[1] + c[1]) / 2, math.dist(a, b), math.dist(b, c), turn]


def _form(content: Json, boxes: list[Five]) -> _Form:
    if KEY in content:
        return FORMS[require_choice(KEY, str(content[KEY]).strip().lower(), tuple(FORMS))]
    settled = (_parsed(a.get('rotated_box'), Five) for a in content['annotations'])
    if could_be_radians(box[4] for box in [*boxes, *filter(None, settled)]):
        raise InputError(
            f'its boxes have five numbers, such as {list(boxes[0])}, and do not show what those '
            f'mean. Say so with a key at the start of the file: "{KEY}": "odtk" for left, top, '
            'width, height and radians anticlockwise; "mmrotate" for the centre, the size and '
            'radians clockwise; or "cepdof" for the centre, the size and degrees clockwise'
        )
    return FORMS['cepdof']


def is_box(annotation: Json) -> bool:
    """Whether an annotation has no shape but its box."""
    return annotation.get('segmentation') in (None, [], [[]], {}, '')


def settle_rotated_boxes(content: Json) -> list[Json]:
    """A file's annotations, where each box of five numbers has gained its `rotated_box`."""
    annotations: list[Json] = list(content['annotations'])
    unsettled: dict[int, Five] = {}
    for index, entry in enumerate(annotations):
        bbox = entry.get('bbox')
        if not isinstance(bbox, list) or len(bbox) != 5 or entry.get('rotated_box'):
            continue
        if box := _from_corners(entry.get('segmentation')):
            annotations[index] = dict(entry, segmentation=[], rotated_box=box)
        elif is_box(entry) and (five := _parsed(bbox, Five)):
            unsettled[index] = five
    if unsettled:
        from_corner, unit = _form(content, list(unsettled.values()))
        for index, (x, y, width, height, angle) in unsettled.items():
            centre = (x + width / 2, y + height / 2) if from_corner else (x, y)
            box = [*centre, width, height, angle * unit]
            annotations[index] = dict(annotations[index], rotated_box=box)
    return annotations
