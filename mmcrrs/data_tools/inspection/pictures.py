"""The plot of fits, and the contact sheet of augmented samples."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from PIL import Image

from ...files import atomic_path
from ...geometry.stars import star_to_polygon
from ...visualization import class_colours, draw_polygons
from ...visualization.figures import new_figure
from ...visualization.sheets import contact_sheet, tile
from ...visualization.visualizer import IGNORE_COLOUR, OUTLINE_COLOUR, outline_rings

MAX_PLOTTED = 100
MAX_LABEL = 40
MARKERS = {'box': ('s', '#8c8c8c'), 'rotated box': ('D', '#e69f00'), 'ellipse': ('^', '#009e73')}


def plot_fits(rows: Sequence[tuple[str, Mapping[str, float]]], path: Path) -> None:
    """One line for each title, with a marker at each shape's mean IoU."""
    rows = rows[:MAX_PLOTTED]
    figure = new_figure(8, 1.7 + 0.32 * len(rows), dpi=130)
    axes, shapes = figure.subplots(), list(rows[0][1])
    blues = iter(matplotlib.colormaps['Blues'](np.linspace(0.35, 1, len(shapes) - len(MARKERS))))
    for shape in shapes:
        marker, colour = MARKERS.get(shape) or ('o', next(blues))
        values = [fits[shape] for _, fits in rows]
        axes.plot(values, range(len(rows)), marker, color=colour, label=shape, clip_on=False)
    titles = [' '.join(title.split()) for title, _ in rows]
    titles = [t if len(t) <= MAX_LABEL else t[: MAX_LABEL - 1] + '…' for t in titles]
    axes.set_yticks(range(len(rows)), titles, parse_math=False)  # `$` in a name is not maths.
    axes.set(xlabel='mean IoU with the outline', xlim=(None, 1), ylim=(len(rows) - 0.5, -0.5))
    axes.grid(alpha=0.3)
    figure.legend(loc='outside upper center', ncols=4, frameon=False)
    with atomic_path(path) as partial, warnings.catch_warnings():
        warnings.filterwarnings('ignore', 'Glyph .* missing')  # The table has the whole name.
        figure.savefig(partial)


def draw_sample(sample: Mapping[str, Any], classes: Sequence[str]) -> np.ndarray:
    """An RGB tile of a sample before packing: outlines in white under stars in class colours."""
    outlines, ignored = sample['gt_bboxes'], sample['gt_ignore_flags'].astype(bool)
    image, zoom = tile(sample['img'][..., ::-1].clip(0, 255))
    shapes = [[ring * zoom for ring in outline_rings(outline)] for outline in outlines.geometries]
    image = draw_polygons(image, shapes, [IGNORE_COLOUR if i else OUTLINE_COLOUR for i in ignored])
    stars, labels = outlines.stars[~ignored] * zoom, sample['gt_bboxes_labels'][~ignored]
    palette = class_colours(len(classes))
    return draw_polygons(
        image,
        [[polygon] for polygon in star_to_polygon(stars)],
        [palette[label] for label in labels],
        [classes[label] for label in labels],
        stars[:, :2],
    )


def save_contact_sheet(tiles: Sequence[np.ndarray], path: Path) -> None:
    with atomic_path(path) as partial:
        Image.fromarray(contact_sheet(tiles)).save(partial, quality=92, subsampling=0)
