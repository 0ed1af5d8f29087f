"""Scenes that several cameras see: around a car, and under a ceiling."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import shapely

from .camera import HEADINGS, Camera, aimed, compass, lit_area
from .scene import Figure, Scene, palette
from .sprites import VARIANTS, Sprite, sprite
from .street import Patch, draw_floor, draw_street
from .vehicle import FOOTPRINT, body_parts, vehicle_camera

_TAGS = ('car', 'car', 'van', 'person', 'person', 'person', 'bicycle', 'motorcycle', 'truck', 'bus')
_HALF_WIDTH, _MIDDLE = 14.0, np.array([0, 1.35, 0])
# Two cameras look straight down, this far apart and this high. The walker's way is beside them.
CEILING_CAMERAS, _APART, _HEIGHT, _WAY = ('A', 'B'), 6.0, 3.0, 1.6
# It goes there and back, this far past each camera, and a frame moves it this far.
_PAST, _STEP = 2.5, 0.25
# A figure with less than this area in sight, in pixels, is not drawn.
_MIN_AREA = 30


class Standing(NamedTuple):
    """A sprite in the world, as in `Figure`."""

    tag: str
    sprite: Sprite
    origin: np.ndarray
    axes: np.ndarray

    def footprint(self) -> shapely.LineString:
        """The line on the ground that it stands over."""
        xs = self.sprite.silhouette[:, 0]
        return shapely.LineString(
            (self.origin + np.outer([xs.min(), xs.max()], self.axes[0]))[:, :2]
        )


def _seen(standing: Sequence[Standing], camera: Camera, view: shapely.Geometry) -> list[Figure]:
    """From far to near. Each one's `group` is its place in `standing`."""
    spot = shapely.Point(camera.position[:2])
    figures: list[Figure] = []
    for group, own in sorted(
        enumerate(standing), key=lambda pair: pair[1].footprint().distance(spot)
    ):
        points = own.origin + own.sprite.silhouette @ own.axes
        rays = (points - camera.position) @ camera.axes
        outline = shapely.polygons(camera.project(points))
        # What is right behind the lens would turn inside out.
        if outline.is_valid and (rays[:, 2] > -0.9 * np.linalg.norm(rays, axis=1)).all():
            visible, view = outline & view, view - outline
            if visible.area >= _MIN_AREA:
                distance = own.footprint().distance(spot)
                figures.append(Figure(*own, distance, group, 1, outline, visible))
    return figures[::-1]


def neighbours(seed: int, moment: int) -> list[Standing]:
    """Four to eight objects, from half a metre to 14 m off the car. They about face it."""
    rng, standing = np.random.default_rng([seed, moment, 1]), list[Standing]()
    for tag in rng.choice(_TAGS, rng.integers(4, 9)).tolist():
        drawing = sprite(tag, int(rng.integers(VARIANTS)))
        for _ in range(10):
            bearing, distance = rng.uniform(0, 2 * np.pi), rng.uniform(1.5 + drawing.extent / 2, 14)
            along = compass(bearing + np.pi / 2 + rng.uniform(-0.4, 0.4)) * rng.choice([-1, 1])
            origin = _MIDDLE + distance * compass(bearing)
            new = Standing(tag, drawing, origin, np.array([along, [0, 0, 1]]))
            gaps = shapely.distance(new.footprint(), [own.footprint() for own in standing])
            if (gaps > 1).all() and new.footprint().distance(FOOTPRINT) > 0.5:
                standing.append(new)
                break
    return standing


@cache
def _clear_view(name: str) -> shapely.Geometry:
    return lit_area() - body_parts(name)[0][1]


def surround_scene(seed: int, index: int) -> Scene:
    """Four in a row are one moment, as the car's four cameras see it."""
    moment, number = divmod(index, len(HEADINGS))
    camera, standing = vehicle_camera(list(HEADINGS)[number]), neighbours(seed, moment)
    rng = np.random.default_rng([seed, moment, 2])
    paint, *palettes = [palette(1, rng) for _ in range(1 + len(standing))]
    figures = _seen(standing, camera, view := _clear_view(camera.name))
    body = [
        Patch(shapely.get_coordinates(part.exterior)[None], paint[color])
        for color, shape in body_parts(camera.name)
        for part in shapely.get_parts(shape)
        if part.area
    ]
    backdrop, own = draw_street(camera, _HALF_WIDTH, rng), [palettes[f.group] for f in figures]
    return Scene(camera, backdrop, figures, own, index, body, view)


def walker_at(frame: int) -> np.ndarray:
    """Where the walker stands."""
    length = _APART + 2 * _PAST
    return np.array([_WAY, length - abs(frame * _STEP % (2 * length) - length) - _PAST, 0])


def ceiling_scene(seed: int, index: int) -> Scene:
    """Two in a row are one moment. The walker is flat, and so turns to face each camera."""
    frame, number = divmod(index, len(CEILING_CAMERAS))
    position = np.array([0, number * _APART, _HEIGHT])
    camera = aimed(CEILING_CAMERAS[number], position, number * np.pi / 2, np.pi / 2)
    x, y, _ = (origin := walker_at(frame)) - position
    axes = np.array([compass(np.arctan2(x, y) + np.pi / 2), [0, 0, 1]])
    walker = Standing('person', sprite('person', seed % VARIANTS), origin, axes)
    figures, colors = _seen([walker], camera, lit_area()), palette(1, np.random.default_rng(seed))
    return Scene(
        camera, draw_floor(camera), figures, [colors] * len(figures), number, [], lit_area()
    )
