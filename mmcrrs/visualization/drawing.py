"""Polygons drawn on an image: an outline, a light fill and a label."""

import colorsys
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw, ImageFont

from ..detections import Detections

Colour = tuple[int, int, int]

# Eight hues that are easy to tell apart: red, blue, yellow, pink, cyan, orange, violet, green.
FIRST_COLOURS: list[Colour] = [
    (255, 70, 70), (80, 150, 255), (255, 230, 40), (255, 100, 220),
    (40, 235, 235), (255, 150, 30), (175, 120, 255), (70, 235, 90),
]  # fmt: skip
# Pictures leave out weaker detections, unless a threshold is given.
DRAWN_SCORE = 0.3
FILL_OPACITY = 0.22
MAX_LABEL_LENGTH = 60
SHIFT = 4  # OpenCV takes fixed-point coordinates with this many fractional bits.


def class_colours(count: int) -> list[Colour]:
    """Bright RGB colours for any number of classes. Golden-ratio steps keep neighbours apart."""
    more = [
        colorsys.hsv_to_rgb(0.618034 * i % 1, (0.45, 0.8)[i // 8 % 2], 1)
        for i in range(count - len(FIRST_COLOURS))
    ]
    return FIRST_COLOURS[:count] + [
        (round(255 * r), round(255 * g), round(255 * b)) for r, g, b in more
    ]


@lru_cache(1024)
def track_colour(track: int) -> Colour:
    """The colour of a track's id, which counts from 1."""
    return class_colours(64)[(track - 1) % 64]


def palette_for(count: int, palette: object = None) -> list[Colour]:
    """A dataset's palette if it lists an RGB colour for every class, or else `class_colours`."""
    if isinstance(palette, list | tuple) and len(palette) >= count:
        return [(int(r) % 256, int(g) % 256, int(b) % 256) for r, g, b in palette[:count]]
    return class_colours(count)  # MMDetection's tools also put names here, such as 'random'.


@lru_cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(Path(__file__).with_name('font') / 'DejaVuSans.ttf', size)


def line_width(image: np.ndarray) -> int:
    """That of an outline in a picture of this size."""
    return max(1, round(max(image.shape[:2]) / 700))


def fixed_point(points: np.ndarray) -> np.ndarray:
    """Points for drawing with `SHIFT`. OpenCV puts pixel centres at whole numbers."""
    return np.round((np.clip(points, -1e5, 1e5) - 0.5) * (1 << SHIFT)).astype(np.int32)


def _overlaps(places: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """The area (n,) that each place (n, 4) shares with the boxes (m, 4), summed."""
    high, low = places[:, None, 2:], places[:, None, :2]
    sides = np.minimum(high, boxes[:, 2:]) - np.maximum(low, boxes[:, :2])
    return sides.clip(0).prod(2).sum(1)


def _best_place(
    outline: np.ndarray,
    size: Sequence[int],
    frame: Sequence[int],
    bounds: np.ndarray,
    taken: np.ndarray,
) -> np.ndarray | None:
    """The place by an outline that covers no other label, and the least of any shape's box.

    It touches the outline's top or bottom: a corner of a slanted shape's box is far from it.
    """
    (xs, ys), (width, height) = outline.T, size
    near = 0.05 * np.ptp(ys)
    top, bottom = xs[ys <= ys.min() + near].mean(), xs[ys >= ys.max() - near].mean()
    corners = [
        (x - share * width, y)
        for share in (0.5, 0.1, 0.9)
        for x, y in ((top, ys.min() - height), (bottom, ys.max()))
    ]
    corners += [(top - width / 2, ys.min()), (bottom - width / 2, ys.max() - height)]
    low = np.minimum(np.round(corners), np.subtract(frame, size)).clip(0)
    places = np.hstack([low, low + size])
    places = places[_overlaps(places, taken) == 0]
    # Grazing a box costs nothing, so most labels take the first place: centred above.
    hidden = _overlaps(places, bounds) // (0.15 * width * height)
    return places[hidden.argmin()] if len(places) else None


def _write(
    pen: ImageDraw.ImageDraw,
    place: np.ndarray,
    text: str,
    colour: Colour,
    font: ImageFont.FreeTypeFont,
) -> None:
    x1, y1, x2, y2 = place.tolist()
    pen.rectangle((x1, y1, x2 - 1, y2 - 1), fill=colour)
    ink = (0, 0, 0) if np.dot(colour, (0.3, 0.59, 0.11)) > 110 else (255, 255, 255)
    pen.text((x1 + 2, y1), text, fill=ink, font=font)


def _draw_labels(
    image: np.ndarray,
    shapes: Sequence[Sequence[np.ndarray]],
    colours: Sequence[Colour],
    texts: Sequence[str],
) -> np.ndarray:
    picture = Image.fromarray(image)
    points = max(9, round(max(picture.size) / 80))
    pen, font = ImageDraw.Draw(picture), _font(points)
    outlines = [np.concatenate(rings) for rings in shapes]
    bounds = np.reshape([(*outline.min(0), *outline.max(0)) for outline in outlines], (-1, 4))
    taken = np.zeros((0, 4))
    for outline, colour, text in zip(outlines, colours, texts, strict=True):
        words = text[-MAX_LABEL_LENGTH:].split()
        # With no room for all of it, the last word remains: a score, whose colour tells the class.
        for label in (' '.join(words), words[-1]) if words else ():
            size = (round(font.getlength(label)) + 4, points + 4)
            if (place := _best_place(outline, size, picture.size, bounds, taken)) is not None:
                taken = np.vstack([taken, place])
                _write(pen, place, label, colour, font)
                break
    return np.array(picture)


def draw_captions(image: np.ndarray, captions: Sequence[tuple[ArrayLike, str]]) -> np.ndarray:
    """A copy of an RGB image with each text above its point, or as near as there is room."""
    picture = Image.fromarray(image)
    points = max(11, round(max(picture.size) / 55))
    pen, font, taken = ImageDraw.Draw(picture), _font(points), np.zeros((0, 4))
    for point, text in captions:
        text = text[-MAX_LABEL_LENGTH:].replace('\n', ' ')
        size = np.array([round(font.getlength(text)) + 4, round(1.25 * points)])
        rows = np.array([(0, row * (size[1] + 1)) for row in (-1, -2, 0, -3, 1, 2, 3)])
        low = np.minimum(np.round(point + rows), picture.size - size).clip(0)
        places = np.hstack([low, low + size])
        taken = np.vstack([taken, places[_overlaps(places, taken).argmin()]])
        _write(pen, taken[-1], text, (255, 255, 255), font)
    return np.array(picture)


def draw_polygons(
    image: np.ndarray,
    shapes: Sequence[Sequence[np.ndarray]],
    colours: Sequence[Colour],
    texts: Sequence[str] | None = None,
    centers: np.ndarray | None = None,
) -> np.ndarray:
    """A copy of an RGB image (H, W, 3) with shapes drawn on it.

    Args:
        image: uint8.
        shapes: each a list of rings (V, 2): one for a polygon, more for holes and parts. Earlier
            shapes are drawn on top, and keep their label where a crowd leaves no room for all.
        colours: one for each shape.
        texts: one label for each shape.
        centers: (n, 2). If given, each shape's centre and rays are drawn too.
    """
    thickness = line_width(image)
    layers = [
        ([fixed_point(r) for r in rings], c) for rings, c in zip(shapes, colours, strict=True)
    ]
    filled = np.ascontiguousarray(image).copy()
    for rings, colour in reversed(layers):
        cv2.fillPoly(filled, rings, colour, cv2.LINE_8, SHIFT)
    canvas = cv2.addWeighted(filled, FILL_OPACITY, np.ascontiguousarray(image), 1 - FILL_OPACITY, 0)
    for index, (rings, colour) in reversed(list(enumerate(layers))):
        if thickness > 1:  # A dark edge parts the line from an object of its own colour.
            cv2.polylines(canvas, rings, True, (20, 20, 20), thickness + 2, cv2.LINE_AA, SHIFT)
        cv2.polylines(canvas, rings, True, colour, thickness, cv2.LINE_AA, SHIFT)
        if centers is not None:
            centre = fixed_point(centers[index])
            rays = [np.stack([centre, tip]) for tip in rings[0]]
            cv2.polylines(canvas, rays, False, colour, 1, cv2.LINE_AA, SHIFT)
            cv2.circle(
                canvas, centre.tolist(), (thickness + 1) << SHIFT, colour, -1, cv2.LINE_AA, SHIFT
            )
    return canvas if texts is None else _draw_labels(canvas, shapes, colours, texts)


def draw_detections(
    image: np.ndarray, found: Detections, palette: Sequence[Colour], rays: bool = False
) -> np.ndarray:
    """A copy of an RGB image with each detection in its class's colour, with its name and score."""
    return draw_polygons(
        image,
        [[polygon] for polygon in found.polygons],
        [palette[label] for label in found.labels],
        [f'{name} {score:.2f}' for name, score in zip(found.names, found.scores, strict=True)],
        found.centers if rays else None,
    )
