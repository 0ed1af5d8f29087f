"""Polygons drawn on an image: an outline, a light fill and a label."""

import colorsys
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import cv2
import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

Colour = tuple[int, int, int]
Box = tuple[float, float, float, float]

FILL_OPACITY = 0.22
SHIFT = 4  # OpenCV takes fixed-point coordinates with this many fractional bits.


def class_colours(count: int) -> list[Colour]:
    """Bright RGB colours for any number of classes. Golden-ratio steps keep neighbours apart."""
    hues = [(0.03 + 0.618034 * i) % 1 for i in range(count)]
    colours = [colorsys.hsv_to_rgb(hue, (0.85, 0.6)[i // 8 % 2], 1) for i, hue in enumerate(hues)]
    return [(round(255 * r), round(255 * g), round(255 * b)) for r, g, b in colours]


@lru_cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(Path(matplotlib.get_data_path(), 'fonts/ttf/DejaVuSans.ttf'), size)


def _fixed(points: np.ndarray) -> np.ndarray:
    """OpenCV puts pixel centres at whole numbers."""
    return np.round((np.clip(points, -1e5, 1e5) - 0.5) * (1 << SHIFT)).astype(np.int32)


def _free_place(
    bounds: Box, size: tuple[float, float], frame: Sequence[int], taken: list[Box]
) -> Box | None:
    """A place for a label above, below or inside its shape that covers no other label."""
    x1, y1, x2, y2 = bounds
    width, height = size
    for top in (y1 - height, y2, y1):
        for left in (x1, x2 - width):
            x, y = max(0, min(left, frame[0] - width)), max(0, min(top, frame[1] - height))
            if not any(
                x < c and a < x + width and y < d and b < y + height for a, b, c, d in taken
            ):
                return x, y, x + width, y + height
    return None


def _draw_labels(
    image: np.ndarray,
    shapes: Sequence[Sequence[np.ndarray]],
    colours: Sequence[Colour],
    texts: Sequence[str],
) -> np.ndarray:
    picture = Image.fromarray(image)
    pen, font = ImageDraw.Draw(picture), _font(max(9, round(max(picture.size) / 95)))
    taken: list[Box] = []
    for rings, colour, text in zip(shapes, colours, texts, strict=True):
        points, text = np.concatenate(rings), ' '.join(text.split())
        (x1, y1), (x2, y2) = points.min(0), points.max(0)
        size = (font.getlength(text) + 4, font.size + 3)
        if text and (place := _free_place((x1, y1, x2, y2), size, picture.size, taken)):
            taken.append(place)
            pen.rectangle(place, fill=colour)
            ink = (0, 0, 0) if np.dot(colour, (0.3, 0.59, 0.11)) > 110 else (255, 255, 255)
            pen.text((place[0] + 2, place[1]), text, fill=ink, font=font)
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
    thickness = max(1, round(max(image.shape[:2]) / 700))
    layers = [([_fixed(r) for r in rings], c) for rings, c in zip(shapes, colours, strict=True)]
    filled = np.ascontiguousarray(image).copy()
    for rings, colour in reversed(layers):
        cv2.fillPoly(filled, rings, colour, cv2.LINE_8, SHIFT)
    canvas = cv2.addWeighted(filled, FILL_OPACITY, np.ascontiguousarray(image), 1 - FILL_OPACITY, 0)
    for index, (rings, colour) in reversed(list(enumerate(layers))):
        cv2.polylines(canvas, rings, True, colour, thickness, cv2.LINE_AA, SHIFT)
        if centers is not None:
            centre = _fixed(centers[index])
            rays = [np.stack([centre, tip]) for tip in rings[0]]
            cv2.polylines(canvas, rays, False, colour, 1, cv2.LINE_AA, SHIFT)
            cv2.circle(
                canvas, centre.tolist(), (thickness + 1) << SHIFT, colour, -1, cv2.LINE_AA, SHIFT
            )
    return canvas if texts is None else _draw_labels(canvas, shapes, colours, texts)
