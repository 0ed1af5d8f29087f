"""Stand objects in the street, and work out what stays visible of each."""

from dataclasses import dataclass, replace

import numpy as np
import shapely

from .camera import (
    HEADINGS,
    LENS,
    Camera,
    bonnet,
    compass,
    field_of_view,
    mount_camera,
)
from .sprites import VARIANTS, Sprite, sprite
from .street import Patch, draw_street, hsv

_LIGHTS = (
    'traffic_light_red',
    'traffic_light_green',
    'traffic_light_yellow',
    'unknown_traffic_light',
)
# A row for each class: its tags, and the range of its length in pixels of `LENS`. The classes that
# take most room come first, as they are the hardest to fit in late.
_CLASSES = (
    (('train/tram',), (130, 460)),
    (('bus',), (110, 420)),
    (('truck',), (110, 400)),
    (('car', 'car', 'van'), (100, 380)),
    (('motorcycle',), (100, 300)),
    (('bicycle',), (100, 300)),
    (('person',), (110, 330)),
    (_LIGHTS, (90, 190)),
)
_PARKED_ROW = (('grouped_vehicles',), (100, 180))
_FIXED_COLORS = {
    'glass': (38, 62, 88),
    'tyre': (22, 22, 26),
    'metal': (190, 194, 200),
    'steel': (78, 82, 90),
    'white': (244, 244, 238),
    'red': (250, 40, 36),
    'yellow': (255, 208, 40),
    'green': (30, 235, 110),
}
_BONNET_COLOR = (40, 44, 54)
_ATTEMPTS = 14
_RIDER_CHANCE = 0.25
_PARKED_ROW_CHANCE = 0.08
_MIN_SHARE_IN_VIEW = 0.8
_MIN_DISTANCE = 1.5


@dataclass(frozen=True)
class Difficulty:
    """How many objects a scene has, how large, how hidden, and how vivid.

    An object may be hidden up to the share `occlusion`; with `heavy_chance`, up to three quarters.
    """

    objects: tuple[int, int]
    size: float
    occlusion: float
    heavy_chance: float
    contrast: float


EASY = Difficulty(objects=(6, 9), size=1.0, occlusion=0.2, heavy_chance=0.08, contrast=1.0)
HARD = Difficulty(objects=(11, 16), size=0.62, occlusion=0.48, heavy_chance=0.15, contrast=0.55)


@dataclass(frozen=True)
class Figure:
    """A sprite standing in the street. Its shapes are in the image.

    `origin` is its foot and `axes` (2, 3) takes the sprite's x and z to the world. A rider and
    the bike, or a light and its pole, share a `group`.
    """

    tag: str
    sprite: Sprite
    origin: np.ndarray
    axes: np.ndarray
    distance: float
    group: int
    max_occlusion: float
    outline: shapely.Polygon
    visible: shapely.Geometry

    @property
    def occlusion(self) -> float:
        """The share that nearer figures or the edge of the view hide."""
        return 1 - self.visible.area / self.outline.area


@dataclass(frozen=True)
class Scene:
    """Everything in one picture. Figures run from far to near, each with its palette.

    The own vehicle's `body` is in front of them all, and `view` is what that and the rim leave.
    """

    camera: Camera
    backdrop: list[Patch]
    figures: list[Figure]
    palettes: list[dict[str, np.ndarray]]
    texture_seed: int
    body: list[Patch]
    view: shapely.Geometry


def compose_scene(seed: int, index: int, difficulty: Difficulty = EASY) -> Scene:
    """Scene number `index`, which depends on nothing but the arguments."""
    rng = np.random.default_rng([seed, index])
    camera = mount_camera(list(HEADINGS)[index % len(HEADINGS)], rng)
    half_width = rng.uniform(11, 15)
    backdrop = draw_street(camera, half_width, rng)
    count = rng.integers(*difficulty.objects, endpoint=True)
    # Drawing from two of each class keeps the classes balanced and the scenes varied.
    rows = [_CLASSES[i // 2] for i in sorted(rng.permutation(2 * len(_CLASSES))[:count])]
    if rng.random() < _PARKED_ROW_CHANCE:
        rows.append(_PARKED_ROW)
    figures: list[Figure] = []
    for group, (choices, lengths) in enumerate(rows):
        tags = _with_company(choices[rng.integers(len(choices))], rng)
        for _ in range(_ATTEMPTS):
            length = difficulty.size * lengths[0] * (lengths[1] / lengths[0]) ** rng.random()
            new = _stand(tags, length, group, camera, half_width, difficulty, rng)
            if new and (together := _join(figures, new)):
                figures = together
                break
    figures.sort(key=lambda figure: -figure.distance)
    palettes = [palette(difficulty.contrast, rng) for _ in figures]
    body = [Patch(shapely.get_coordinates(bonnet())[None], np.array(_BONNET_COLOR))]
    return Scene(
        camera, backdrop, figures, palettes, int(rng.integers(2**32)), body, field_of_view()
    )


def _with_company(tag: str, rng: np.random.Generator) -> tuple[str, ...]:
    """The tag, and what stands right behind it."""
    if tag in _LIGHTS:
        return tag, 'pole'
    if tag in ('bicycle', 'motorcycle') and rng.random() < _RIDER_CHANCE:
        return tag, 'rider'
    return (tag,)


def _stand(
    tags: tuple[str, ...],
    length: float,
    group: int,
    camera: Camera,
    half_width: float,
    difficulty: Difficulty,
    rng: np.random.Generator,
) -> list[Figure]:
    """Figures on a random spot where the first looks about `length` long; none if it is no good."""
    sprites = [sprite(tag, int(rng.integers(VARIANTS))) for tag in tags]
    scale, stretch = rng.uniform(0.9, 1.1, 2)
    extent = scale * sprites[0].extent
    distance = max(_MIN_DISTANCE, extent / 2 / np.tan(length / 2 / LENS.coefficients[0]))
    bearing = camera.heading + np.radians(rng.uniform(-88, 88))
    origin = camera.position * (1, 1, 0) + distance * compass(bearing)
    along = compass(bearing + np.pi / 2 + rng.uniform(-0.55, 0.55)) * rng.choice([-1, 1])
    if abs(origin[0]) + abs(along[0]) * extent / 2 > half_width - 0.5:
        return []
    axes = scale * np.array([along, [0, 0, stretch]])
    heavy = rng.random() < difficulty.heavy_chance
    figures = []
    for rank, (tag, drawing) in enumerate(zip(tags, sprites, strict=True)):
        outline = shapely.polygons(camera.project(origin + drawing.silhouette @ axes))
        if not outline.is_valid:
            return []
        visible = outline if field_of_view().contains(outline) else outline & field_of_view()
        if visible.area < _MIN_SHARE_IN_VIEW * outline.area:
            return []
        # What stands behind is partly hidden from the start.
        limit = 0.75 if heavy or tag == 'pole' else max(difficulty.occlusion, 0.4 * rank)
        depth = distance + 1e-6 * rank
        figures.append(Figure(tag, drawing, origin, axes, depth, group, limit, outline, visible))
    return figures


def _join(figures: list[Figure], newcomers: list[Figure]) -> list[Figure]:
    """All figures with their visible parts brought up to date; none if one gets too hidden."""
    figures = list(figures)
    for new in newcomers:
        for index, old in enumerate(figures):
            if not old.outline.intersects(new.outline):
                continue
            # At equal distances the later figure is painted last.
            if old.distance < new.distance:
                new = hidden = replace(new, visible=new.visible - old.outline)
            else:
                figures[index] = hidden = replace(old, visible=old.visible - new.outline)
            # A WoodScape ring cannot describe a hole.
            holes = shapely.get_num_interior_rings(shapely.get_parts(hidden.visible)).any()
            if holes or hidden.occlusion > hidden.max_occlusion:
                return []
        figures.append(new)
    return figures


def palette(contrast: float, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Random colours, so that no class can be told by its paint."""
    hue = rng.random()
    main = hsv(hue, rng.uniform(0.65, 0.95), rng.uniform(0.72, 1))
    colors = {
        **_FIXED_COLORS,
        'main': main,
        'shade': main * 0.62,
        'accent': hsv(hue + rng.uniform(0.25, 0.75), rng.uniform(0.6, 0.9), rng.uniform(0.5, 0.9)),
        'skin': np.array([245, 196, 160]) * rng.uniform(0.55, 1),
        'hair': np.array([110, 70, 35]) * rng.uniform(0.2, 1.3),
    }
    return {name: 128 + contrast * (np.asarray(rgb) - 128) for name, rgb in colors.items()}
