"""Turn a scene into pixels."""

from functools import lru_cache

import cv2
import numpy as np
import shapely

from .camera import LENS, RIM_ANGLE, Camera
from .scene import Figure, Scene

# OpenCV takes vertices as integers with this many bits after the binary point.
_SHIFT = 4
# OpenCV also fills the pixels that an edge passes through, which fattens a shape by about this.
_SPILL = 0.45
# Scenes are painted at a whole multiple of their size and averaged down, which smooths the edges.
_MIN_CANVAS_WIDTH = 960


def paint_scene(scene: Scene, width: int, height: int) -> np.ndarray:
    """The picture, as (height, width, 3) bytes in OpenCV's BGR order."""
    factor = max(2, -(-_MIN_CANVAS_WIDTH // width))
    canvas = np.zeros((height * factor, width * factor, 3), np.uint8)
    scale = np.array([width / LENS.width, height / LENS.height]) * factor
    for patch in scene.backdrop:
        _fill(canvas, patch.rings * scale, patch.color)
    for figure, palette in zip(scene.figures, scene.palettes, strict=True):
        _paint_figure(canvas, scale, scene.camera, figure, palette)
    for patch in scene.body:
        _fill(canvas, patch.rings * scale, patch.color)
    image = cv2.resize(canvas, (width, height), interpolation=cv2.INTER_AREA)
    light = _texture(scene.texture_seed, width, height) * _vignette(width, height)
    image = cv2.multiply(image, cv2.merge([light] * 3), dtype=cv2.CV_8U)
    return cv2.cvtColor(image, cv2.COLOR_RGB2BGR)


def _fixed_point(points: np.ndarray) -> np.ndarray:
    """Continuous coordinates as OpenCV wants them: counted from the centre of the first pixel."""
    return np.rint((points - 0.5) * 2**_SHIFT).astype(np.int32)


def _fill(canvas: np.ndarray, rings: np.ndarray, color: np.ndarray) -> None:
    rgb = color.tolist()
    for ring in _fixed_point(rings):
        cv2.fillPoly(canvas, [ring], rgb, shift=_SHIFT)


def _paint_figure(
    canvas: np.ndarray,
    scale: np.ndarray,
    camera: Camera,
    figure: Figure,
    palette: dict[str, np.ndarray],
) -> None:
    """Paint the parts through a stencil of the outline, so that the label is the painted shape."""
    outline = shapely.get_coordinates(figure.outline) * scale
    left, top = corner = np.maximum(np.floor(outline.min(0)).astype(int), 0)
    right, bottom = np.ceil(outline.max(0)).astype(int)
    window = canvas[top:bottom, left:right]
    stencil = np.zeros(window.shape[:2], np.uint8)
    for piece in shapely.get_parts(shapely.polygons(outline - corner).buffer(-_SPILL, 1)):
        if not piece.is_empty:
            _fill(stencil, shapely.get_coordinates(piece)[None], np.ones(1))
    sheet = window.copy()
    points = camera.project(figure.origin + figure.sprite.points @ figure.axes) * scale - corner
    rings = np.split(_fixed_point(points), figure.sprite.ends[:-1])
    for ring, color in zip(rings, figure.sprite.colors, strict=True):
        cv2.fillPoly(sheet, [ring], palette[color].tolist(), shift=_SHIFT)
    cv2.copyTo(sheet, stencil, window)


def _texture(seed: int, width: int, height: int) -> np.ndarray:
    """A gain for each pixel: exposure, uneven light, mottling and grain."""
    rng = np.random.default_rng(seed)
    gain = np.full((height, width), rng.uniform(0.88, 1.08), np.float32)
    for columns, strength in ((6, 0.05), (48, 0.015), (320, rng.uniform(0.01, 0.03))):
        noise = rng.standard_normal((columns * 3 // 4, columns), np.float32) * np.float32(strength)
        gain += cv2.resize(noise, (width, height), interpolation=cv2.INTER_LINEAR)
    return gain


@lru_cache(maxsize=2)
def _vignette(width: int, height: int) -> np.ndarray:
    """A gain for each pixel that falls off towards the rim and is zero past it."""
    centers = np.stack(np.meshgrid(np.arange(width), np.arange(height)), axis=-1) + 0.5
    share = LENS.resized(width, height).angles(centers) / RIM_ANGLE
    return ((1 - 0.3 * share**4) * np.clip((1.02 - share) / 0.04, 0, 1)).astype(np.float32)
