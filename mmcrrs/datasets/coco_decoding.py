"""COCO's `segmentation` field: polygons in several parts, and run-length encodings."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely

from ..errors import InputError, Layout, naming, require_layout
from ..geometry.outlines import mask_to_outline, rings_to_outlines
from .box_fields import is_box
from .boxes import read_box
from .coco_file import Json
from .records import parse_ring, short_rings


class _Rle(Layout):
    size: tuple[float, float]
    counts: list[float] | str


def decode_rle(rle: dict[str, Any], size: tuple[int, int]) -> np.ndarray:
    """The mask (H, W) of a run-length encoding, compressed or not, for an image of this size."""
    from pycocotools import mask as coco_mask  # An install for prediction alone lacks it.

    width, height = size
    if list(rle['size']) != [height, width]:
        raise InputError(f'its mask has size {rle["size"]}, but the image has {[height, width]}')
    if isinstance(rle['counts'], list):
        if min(rle['counts'], default=0) < 0 or sum(rle['counts']) != width * height:
            raise InputError('its run lengths do not add up to the size of the image')
        rle = coco_mask.frPyObjects(rle, height, width)
    mask = coco_mask.decode(rle)
    if np.count_nonzero(mask) != coco_mask.area(rle):
        raise InputError('its run lengths do not add up to the size of the image')
    return mask


def _is_point(part: Any) -> bool:
    return isinstance(part, list) and len(part) == 2


def read_segmentations(
    segmentations: Sequence[Any], names: Sequence[str], size: tuple[int, int], dropped: list[str]
) -> np.ndarray:
    """Valid outlines (n,) of one image's segmentations. `names` stand for them in messages."""
    rings: list[list[np.ndarray]] = []
    masks = {}
    for position, (segmentation, name) in enumerate(zip(segmentations, names, strict=True)):
        with naming(name):
            if isinstance(segmentation, dict):
                require_layout(segmentation, _Rle)
                masks[position] = mask_to_outline(decode_rle(segmentation, size))
                rings.append([])
                continue
            if not isinstance(segmentation, list):
                raise InputError('its segmentation must be a list of polygons, or a mask')
            # Some exporters leave out the list around a single ring, of numbers or of pairs.
            flat = segmentation and (
                not isinstance(segmentation[0], list) or all(map(_is_point, segmentation))
            )
            rings.append([parse_ring(part) for part in ([segmentation] if flat else segmentation)])
            dropped += short_rings(name, rings[-1])
    outlines = rings_to_outlines(rings)
    for position, outline in masks.items():
        outlines[position] = outline
    return outlines


def read_shapes(
    annotations: Sequence[Json], names: Sequence[str], size: tuple[int, int], dropped: list[str]
) -> tuple[np.ndarray, list[Json]]:
    """As `read_segmentations`, where a box stands for a missing one. Also more keys for each.

    Those are `box_kind` for a box or a made outline, and for the latter also its `box`, as WKB, and
    whether it was `rejected`. Any outline that a model has drawn names it in `labelled_by`.
    """
    segmentations: list[Any] = [[] if is_box(a) else a['segmentation'] for a in annotations]
    outlines = read_segmentations(segmentations, names, size, dropped)
    extras: list[Json] = [{} for _ in annotations]
    for index, (annotation, name) in enumerate(zip(annotations, names, strict=True)):
        if not is_box(annotation):
            if model := annotation.get('labelled_by'):
                extras[index]['labelled_by'] = str(model)
            if not model or annotation.get('prelabelled') or not annotation.get('bbox'):
                continue  # No one has drawn a box for it.
        with naming(name):
            box = read_box(annotation)
        extras[index]['box_kind'] = box.kind
        if is_box(annotation):
            outlines[index] = box.outline
        else:
            extras[index].update(
                box=shapely.to_wkb(box.inside(size)), rejected=bool(annotation.get('rejected'))
            )
    return outlines, extras
