"""From a mask's PNG file to its ids."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from ...errors import InputError
from ...files import check_object_count
from ...pixels import Header, turn_upright

# A colour's id is this plus 0xRRGGBB, above every 16-bit id.
COLOURS = 1 << 24
# Edges are soft if this share of the steps between ids are followed by another in one direction.
SOFT_SHARE = 0.15
# How many grey levels of noise resampling leaves in what was black or white.
NOISE = 8


class Mask(NamedTuple):
    """Upright ids (H, W), and the colours (n, 3) that they index, if they are a palette's."""

    ids: np.ndarray
    palette: np.ndarray | None


def colour_ids(rgb: np.ndarray) -> np.ndarray:
    """Ids of colours (..., 3). A grey is its level, so a grey mask can be saved as RGB."""
    red, green, blue = np.moveaxis(rgb.astype(np.int32), -1, 0)
    return np.where((red == green) & (red == blue), red, COLOURS | red << 16 | green << 8 | blue)


def id_text(value: int) -> str:
    return f'#{value - COLOURS:06x}' if value >= COLOURS else str(value)


def _is_shuffled(palette: np.ndarray, image: Image.Image) -> bool:
    """Whether black is drawn but is not entry 0, as after a PNG optimiser."""
    used = np.flatnonzero(image.histogram()[: len(palette)])
    return bool(palette[0].any() and (palette[used] == 0).all(1).any())


def _opaque(alpha: np.ndarray) -> np.ndarray:
    """What is not transparent, less the fainter half of a soft rim."""
    square = np.ones((3, 3), np.uint8)
    rim = (cv2.erode(alpha, square) == 0) & (alpha < cv2.dilate(alpha, square) / 2)
    return (alpha > 0) & ~rim


def _stored_mask(path: Path) -> Mask:
    with Image.open(path) as image:
        if image.format != 'PNG':
            raise InputError(f'a mask must be a PNG file, and this is {image.format}')
        if image.mode in ('RGB', 'RGBA') and ';16' in str(image.tile):
            raise InputError('a 16-bit mask must have one channel')  # Pillow keeps only 8 bits.
        try:
            image.load()
        except SyntaxError as error:  # Pillow's name for a broken PNG.
            raise InputError(f'the file is damaged: {error}') from error
        if image.mode == 'P':
            palette = np.reshape(image.getpalette() or [0, 0, 0], (-1, 3))
            if not _is_shuffled(palette, image):
                return Mask(np.asarray(image), palette)
        elif len(image.getbands()) == 1:
            return Mask(np.asarray(image.convert('L') if image.mode == '1' else image), None)
        pixels = np.asarray(image.convert('RGBA'))
    return Mask(colour_ids(pixels[..., :3]) * _opaque(pixels[..., 3].copy()), None)


def read_mask(path: Path, own: Header, image: Header) -> Mask:
    """A mask, given its header and its image's. 0, black and transparent are background."""
    orientation = own.orientation
    if own[:2] != image[:2]:
        # Only a mask that was drawn on the stored pixels of a turned photo has its sides swapped.
        if orientation != 1 or image.orientation < 5 or own[1::-1] != image[:2]:
            raise InputError(
                f'it is {own.width}x{own.height}, but its image is {image.width}x{image.height}'
            )
        orientation = image.orientation
    ids, palette = _stored_mask(path)
    return Mask(turn_upright(ids, orientation), palette)


def _has_soft_edges(ids: np.ndarray) -> bool:
    """A hard edge is one step. A blended one goes through ids between those on its two sides."""
    steps = ramps = 0
    for lines in (ids, ids.T):
        up, down = lines[1:] > lines[:-1], lines[1:] < lines[:-1]
        steps += int(np.count_nonzero(up | down))
        ramps += int(np.count_nonzero(up[1:] & up[:-1] | down[1:] & down[:-1]))
    return ramps >= max(8, SOFT_SHARE * steps)


def harden(ids: np.ndarray) -> np.ndarray:
    """Cut a black-and-white mask's soft edges at half height. Other blends cannot be undone."""
    if not _has_soft_edges(ids):
        return ids
    check_object_count(int(np.count_nonzero(np.unique(ids))))
    if (top := int(ids.max())) <= 255:
        grey, square = ids.astype(np.uint8), np.ones((3, 3), np.uint8)
        flat = grey[(cv2.erode(grey, square) == cv2.dilate(grey, square)) & (grey > 0)]
        white, faint = np.count_nonzero(flat >= top - NOISE), np.count_nonzero(flat <= NOISE)
        if top >= 128 and white + faint == len(flat) and faint <= white / 20:
            return np.where(grey > top // 2, 255, 0)
    raise InputError(
        'its edges are blended, so each shade would be an object: export it without '
        'anti-aliasing, and resize it only by nearest neighbour'
    )


def piece_areas(ids: np.ndarray, value: int, box: list[float]) -> np.ndarray:
    """The areas of an id's separate pieces, largest first, given its box as x, y, w, h."""
    x, y, w, h = map(int, box)
    own = (ids[y : y + h, x : x + w] == value).astype(np.uint8)
    return np.sort(cv2.connectedComponentsWithStats(own)[2][1:, cv2.CC_STAT_AREA])[::-1]


def pieces(ids: np.ndarray, value: int) -> np.ndarray:
    """A map (H, W) in which each separate piece of an id has a number of its own."""
    return cv2.connectedComponents((ids == value).astype(np.uint8))[1]
