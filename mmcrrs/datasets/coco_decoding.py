"""COCO's `segmentation` field: polygons in several parts, and run-length encodings."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pycocotools import mask as coco_mask

from ..errors import InputError, Layout, naming, require_layout
from ..geometry.outlines import mask_to_outline, rings_to_outlines
from .records import parse_ring, short_rings


class _Rle(Layout):
    size: tuple[float, float]
    counts: list[float] | str


def decode_rle(rle: dict[str, Any], size: tuple[int, int]) -> np.ndarray:
    """The mask (H, W) of a run-length encoding, compressed or not, for an image of this size."""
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
            # Some exporters leave out the list around a single ring.
            flat = segmentation and not isinstance(segmentation[0], list)
            rings.append([parse_ring(part) for part in ([segmentation] if flat else segmentation)])
            dropped += short_rings(name, rings[-1])
    outlines = rings_to_outlines(rings)
    for position, outline in masks.items():
        outlines[position] = outline
    return outlines
