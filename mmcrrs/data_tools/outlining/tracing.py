"""The outlines of one image's boxes.

SAM's picture costs the same whatever it shows. So each box gets a view of its own, zoomed and
turned upright, and those are laid side by side on as few sheets as hold them.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
import shapely

from ...cameras.views import FlatView, render
from ...cameras.warp import GREY
from ...datasets.boxes import Box
from ...geometry.outlines import EMPTY, mask_to_outline, repair
from .sam import Sam

# The share of its view's side that a box spans.
FILL = 0.6
# A sheet holds 16 views, or 4 of boxes that span more than this share of their image.
LARGE = 0.25
# A mask is where the logits pass this. Parts and holes under this share of it are noise.
THRESHOLD, SPECK = -1.0, 0.05
# An outline fits its box if its own box has this IoU with that, and it covers this share of it.
MIN_FIT, MIN_COVER = 0.5, 0.05


class Traced(NamedTuple):
    """An outline inside its box and its image, with a quality from 0 to 1."""

    outline: shapely.Geometry
    quality: float
    fits: bool


def is_visible(box: Box, size: Sequence[int]) -> bool:
    """Whether a box covers a pixel of an image of this width and height."""
    return bool(box.inside(size).area >= 1)


def box_view(box: Box, side: int) -> FlatView:
    """A square in which the box is upright, and in the middle."""
    zoom = FILL * side / max(box.width, box.height)
    return FlatView((side, side), zoom, (box.x, box.y), np.radians(box.turn or 0))


def _sheets(boxes: Sequence[Box], longest: int) -> Iterator[list[tuple[int, int, int, int]]]:
    """For each sheet: each box's index, and its view's left, top and side in quarters."""
    sides = np.array([2 if max(box[2:4]) > LARGE * longest else 1 for box in boxes])
    if len(boxes) <= 4:
        sides[:] = 2
    sheet, used = [], 0
    for index in np.argsort(-sides, kind='stable').tolist():
        # In Z order, squares that come largest first leave no gaps.
        left, top = used % 2 + used // 4 % 2 * 2, used // 2 % 2 + used // 8 * 2
        sheet.append((index, left, top, int(sides[index])))
        if (used := used + int(sides[index]) ** 2) == 16:
            yield sheet
            sheet, used = [], 0
    if sheet:
        yield sheet


def _without_specks(outline: shapely.Geometry) -> shapely.Geometry:
    least, parts = SPECK * outline.area, shapely.get_parts(outline)
    kept = [
        shapely.Polygon(p.exterior, [h for h in p.interiors if shapely.Polygon(h).area >= least])
        for p in parts
        if p.area >= least > 0
    ]
    return shapely.union_all(kept) if kept else EMPTY


def _trace(logits: np.ndarray, guess: float, allowed: shapely.Geometry, view: FlatView) -> Traced:
    """From the logits over a box's view, in which the box covers `allowed`."""
    mask = mask_to_outline(cv2.resize(logits, view.size) > THRESHOLD)
    (inside,) = repair([repair([mask.simplify(0.8)])[0] & allowed])
    if (inside := _without_specks(inside)).is_empty:
        return Traced(EMPTY, 0.0, False)
    fit = inside.envelope.area / allowed.envelope.area
    (outline,) = repair([shapely.transform(inside, view.to_frame)])
    (outline,) = repair([shapely.set_precision(outline, 0.01)])
    fits = fit >= MIN_FIT and inside.area >= MIN_COVER * allowed.area and not outline.is_empty
    return Traced(outline, float(np.clip(guess * fit, 0, 1)), fits)


def trace_boxes(image: np.ndarray, boxes: Sequence[Box], sam: Sam) -> list[Traced]:
    """The outline of each box in a BGR image."""
    size, quarter = image.shape[1::-1], sam.side // 4
    traced = [Traced(EMPTY, 0.0, False)] * len(boxes)
    usable = [index for index, box in enumerate(boxes) if is_visible(box, size)]
    for cells in _sheets([boxes[index] for index in usable], max(size)):
        own = [usable[cell[0]] for cell in cells]
        places = np.array(cells)[:, 1:] * quarter
        views = [box_view(boxes[i], int(side)) for i, side in zip(own, places[:, 2], strict=True)]
        sheet = np.full((sam.side, sam.side, 3), GREY, np.uint8)
        for picture, (left, top, side) in zip(render(views, image), places, strict=True):
            sheet[top : top + side, left : left + side] = picture
        seen = [
            shapely.transform(boxes[index].inside(size), view.from_frame)
            for index, view in zip(own, views, strict=True)
        ]
        masks = sam(sheet, shapely.bounds(seen) + places[:, [0, 1, 0, 1]])
        for rank, (logits, guess) in enumerate(masks):
            left, top, side = places[rank] * len(logits) // sam.side
            cell = logits[top : top + side, left : left + side]
            traced[own[rank]] = _trace(cell, guess, seen[rank], views[rank])
    return traced
