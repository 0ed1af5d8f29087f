"""WoodScape's instance annotation files, and how their tags map to classes."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError, Layout, naming, require_layout
from ..files import read_json
from ..geometry.outlines import rings_to_outlines
from .records import NO_CLASS, Findings, checked_size, make_instances, parse_ring, short_rings

# The paper names these classes but not which tags it put in them.
CLASS_TAGS = {
    'person': ('person', 'rider'),
    'bicycle': ('bicycle',),
    'car': ('car', 'van'),
    'motorcycle': ('motorcycle',),
    'bus': ('bus',),
    'train': ('train/tram',),
    'truck': ('truck',),
    'traffic light': (
        'unknown_traffic_light',
        'traffic_light_green',
        'traffic_light_red',
        'traffic_light_yellow',
    ),
}
IGNORE_TAGS = (
    'other_wheeled_transport',
    'grouped_vehicles',
    'grouped_pedestrian_and_animals',
    'trailer',
    'caravan',
)
# fmt: off
BACKGROUND_TAGS = (
    'animal', 'cats_eyes_and_botts_dots', 'construction', 'curb', 'ego_vehicle', 'fence',
    'free_space', 'green_strip', 'grouped_animals', 'grouped_botts_dots', 'lane_marking',
    'movable_object', 'nature', 'other_ground_marking', 'other_nosight', 'parking_line',
    'parking_marking', 'pole', 'road_surface', 'sky', 'structure', 'traffic_sign',
    'trafficsign_indistingushable', 'void', 'zebra_crossing',
)
# fmt: on
KNOWN_TAGS = frozenset(BACKGROUND_TAGS + IGNORE_TAGS).union(*CLASS_TAGS.values())


class _Piece(Layout):
    tags: list[str]
    states: dict[str, Any] | tuple[()] | None = None


class _Body(Layout):
    annotation: list[_Piece]


def _quote_list(text: bytes) -> bytes:
    """`: [...] rest` as `:"[...]" rest`, where the list holds no strings or objects."""
    plain = text.partition(b'"')[0].partition(b'}')[0]
    start, end = plain.find(b'['), plain.rfind(b']') + 1
    if not 0 < start < end or plain[:start].strip() != b':':
        return text
    return b':"%b"%b' % (plain[start:end], text[end:])


def _parse_lazily(data: bytes) -> Any:
    """Parse a file with each `segmentation` left as text.

    Nearly all of a file is background coordinates, and making lists of them is most of the work.
    """
    key = b'"segmentation"'
    head, *rest = data.split(key)
    try:
        return json.loads(key.join([head, *map(_quote_list, rest)]), strict=False)
    except json.JSONDecodeError:
        return json.loads(data)  # For an error with the position in the real file.


def _ring(piece: Mapping[str, Any]) -> np.ndarray:
    if (segmentation := piece.get('segmentation')) is None:
        raise InputError("the key 'segmentation' is missing")
    return parse_ring(json.loads(segmentation) if isinstance(segmentation, str) else segmentation)


def tag_labels(class_tags: Sequence[Sequence[str]], ignore_tags: Sequence[str]) -> dict[str, int]:
    """The label of each lower-case tag, given each class's tags. A class wins over ignoring."""
    labels: dict[str, int] = {}
    for label, tags in enumerate(class_tags):
        for tag in [tags] if isinstance(tags, str) else tags:
            if labels.setdefault(tag.lower(), label) != label:
                raise InputError(f'class_tags puts the tag {tag!r} in two classes')
    return {tag.lower(): NO_CLASS for tag in ignore_tags} | labels


def _is_hidden(states: Mapping[str, Any]) -> bool:
    """Whether an object is only depicted, is behind glass, or is more than half occluded."""
    for key, state in states.items():
        value = str(state.get('id') if isinstance(state, dict) else state).lower()
        if value.endswith('-yes') and ('depiction' in key.lower() or 'glass' in key.lower()):
            return True
        if value.endswith(('occluded-51-75', 'occluded-76-99')):
            return True
    return False


def _objects(
    annotations: list[dict[str, Any]], labels: Mapping[str, int], findings: Findings
) -> list[list[tuple[int, int, dict[str, Any]]]]:
    """The wanted pieces as (position, label, piece), in one list for each object."""
    objects: dict[Any, list[tuple[int, int, dict[str, Any]]]] = {}
    for position, piece in enumerate(annotations):
        tags = piece['tags']
        if not tags:
            raise InputError(f'annotation {position} needs a list of tags, got {tags!r}')
        tag = tags[0].lower()
        if tag in labels:
            group = piece.get('group_id')
            key = position if group in (None, '') else (str(group), labels[tag])
            objects.setdefault(key, []).append((position, labels[tag], piece))
        elif tag not in KNOWN_TAGS:
            findings.notes[f'unknown tag {tags[0]!r}, treated as background'] += 1
    return list(objects.values())


def read_annotation(
    path: Path, image: Path, labels: Mapping[str, int], findings: Findings
) -> dict[str, Any]:
    """The `width`, `height`, `instances` and `tags` in one file. Background is never parsed."""
    content = read_json(path, _parse_lazily)
    with naming(path):
        if not isinstance(content, dict) or len(content) != 1:
            raise InputError('expected one top-level key, with the annotations under it')
        (body,) = content.values()
        require_layout(body, _Body)
        size = checked_size(image, body.get('image_width'), body.get('image_height'))
        rings, objects = [], []
        tags: set[str] = set()
        for pieces in _objects(body['annotation'], labels, findings):
            position, label, first = pieces[0]
            name = f'{path}: annotation {position} ({first["tags"][0]})'
            if any(_is_hidden(piece.get('states') or {}) for *_, piece in pieces):
                label = NO_CLASS
            rings.append([_ring(piece) for *_, piece in pieces])
            findings.dropped += short_rings(name, rings[-1])
            objects.append((name, label, label == NO_CLASS))
            tags.update(piece['tags'][0].lower() for *_, piece in pieces)
        instances = make_instances(rings_to_outlines(rings), objects, size, findings.dropped)
    return dict(width=size[0], height=size[1], instances=instances, tags=tags)
