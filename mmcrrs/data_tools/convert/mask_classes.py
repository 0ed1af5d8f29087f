"""The classes of a mask's ids: the user's own, Cityscapes', or those of VOC's class masks."""

import re
from collections.abc import Collection
from pathlib import Path

import numpy as np

from ...datasets.coco_file import IGNORE_CLASS
from ...errors import InputError, naming
from ...files import read_json
from .mask_pixels import COLOURS, Mask, colour_ids, id_text
from .source import BACKGROUND, read_text

Classes = list[tuple[range, str]]

# By label. Its benchmark scores neither caravans (29) nor trailers (30).
CITYSCAPES = {
    24: 'person',
    25: 'rider',
    26: 'car',
    27: 'truck',
    28: 'bus',
    29: IGNORE_CLASS,
    30: IGNORE_CLASS,
    31: 'train',
    32: 'motorcycle',
    33: 'bicycle',
}
# A Cityscapes object's id is its label times this, plus its number. A crowd's is its label.
PER_LABEL = 1000
VOC = (
    'background aeroplane bicycle bird boat bottle bus car cat chair cow diningtable dog horse '
    'motorbike person pottedplant sheep sofa train tvmonitor'
)
VOC_VOID = (255, COLOURS + 0xE0E0C0)


def _id_range(key: str) -> range:
    if re.fullmatch('#[0-9a-fA-F]{6}', key):
        value = int(colour_ids(np.frombuffer(bytes.fromhex(key[1:]), np.uint8)))
        return range(value, value + 1)
    if match := re.fullmatch(r'(\d+)(?:\s*-\s*(\d+))?', key):
        return range(int(match[1]), int(match[2] or match[1]) + 1)
    raise InputError(f'a key must be an id, a range such as "1-99" or "#rrggbb", got {key!r}')


def read_classes(path: Path | None) -> Classes:
    """The narrowest range comes first, so that one id can be an exception to a range."""
    if path is None:
        return []
    content = read_json(path)
    with naming(path):
        if not isinstance(content, dict) or not all(
            isinstance(name, str) and name.strip() for name in content.values()
        ):
            raise InputError('expected a map from ids to class names, such as {"1": "car"}')
        classes = [(_id_range(key.strip()), name.strip()) for key, name in content.items()]
        return sorted(classes, key=lambda pair: len(pair[0]))


def _lines(path: Path) -> list[str]:
    lines = (line.strip() for line in read_text(path).splitlines())
    return [line for line in lines if line and not line.startswith('#')]


def are_cityscapes_ids(values: Collection[int]) -> bool:
    """Whether a set's ids are all labels or objects of Cityscapes, with some of each."""
    objects = [value for value in values if value // PER_LABEL in CITYSCAPES]
    labels = [value for value in values if value <= max(CITYSCAPES)]
    return bool(objects and labels) and len(objects) + len(labels) == len(values)


def read_cityscapes_labels(path: Path | None) -> dict[int, str]:
    """CVAT numbers a task's own labels by the lines of `r g b name` in this file."""
    if path is None:
        return CITYSCAPES
    with naming(path):
        return dict(enumerate(line.split(maxsplit=3)[-1] for line in _lines(path)))


def cityscapes_class(value: int, labels: dict[int, str]) -> str:
    if value < PER_LABEL:
        return labels.get(value, BACKGROUND)
    if value // PER_LABEL not in labels:
        raise InputError(f'{value} is of no Cityscapes class: give it one in classes.json')
    return labels[value // PER_LABEL]


def _voc_colour(index: int) -> list[int]:
    """An index's bits are dealt to red, green and blue in turn, from the top bit of each down."""
    return [sum((index >> (3 * n + c) & 1) << (7 - n) for n in range(3)) for c in range(3)]


def read_label_map(path: Path | None) -> list[tuple[str, int]]:
    """Each class with its colour's id, from CVAT's lines of `name:r,g,b::`, or else VOC's own."""
    if path is None:
        colours = {name: _voc_colour(index) for index, name in enumerate(VOC.split())}
        return [(name, int(colour_ids(np.array(rgb)))) for name, rgb in colours.items()]
    labels = []
    with naming(path):
        for line in _lines(path):
            if not (match := re.match(r'(.+?)\s*:\s*(\d+)\s*,\s*(\d+)\s*,\s*(\d+)\s*(:|$)', line)):
                raise InputError(f'expected lines such as "car:128,0,0::", got {line!r}')
            labels.append((match[1], int(colour_ids(np.array(match.groups()[1:4], int)))))
    return labels


def label_name(value: int, mask: Mask, labels: list[tuple[str, int]]) -> str:
    """The class that an id of a class mask stands for: by its colour, or else by its position."""
    colour = value if mask.palette is None else int(colour_ids(mask.palette[value]))
    names = [name for name, own in labels if own == colour]
    by_position = mask.ids.dtype == np.uint8 and value < len(labels)
    if by_position and (mask.palette is None or len(names) != 1):
        names = [labels[value][0]]
    if not names and value in VOC_VOID:
        return IGNORE_CLASS
    if len(names) != 1:
        raise InputError(
            f'{id_text(colour)} in its class mask is the colour of {len(names)} classes: give each '
            'class its own in labelmap.txt, or pass --class-name'
        )
    return BACKGROUND if names[0] == 'background' else names[0]


def commonest_id(within: np.ndarray) -> int:
    values, counts = np.unique(within, return_counts=True)
    return int(values[counts.argmax()])


def may_be_void(values: Collection[int]) -> int | None:
    """255 or 65535, if it stands far above ids that were counted from 1, as a void label does."""
    top = max(values, default=0)
    return top if top in (255, 65535) and top - 1 not in values and min(values) < 16 else None
