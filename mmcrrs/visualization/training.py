"""Pictures of a training run: its curves, and a sheet of its validation predictions."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from mmdet.structures import DetDataSample

from ..datasets.records import read_instances
from ..pixels import read_image
from .drawing import draw_polygons, palette_for
from .figures import figure_pixels, new_figure
from .sheets import contact_sheet, tile
from .visualizer import IGNORE_COLOUR, OUTLINE_COLOUR, draw_predictions, outline_rings

# By name, the points of a curve, as [epoch, value].
Curves = Mapping[str, Sequence[Sequence[float]]]


def draw_curves(losses: Curves, scores: Curves) -> np.ndarray:
    """The losses beside the validation scores, as RGB pixels."""
    figure = new_figure(10, 4)
    left, right = figure.subplots(1, 2, sharex=True)
    for axes, curves, marker in ((left, losses, ''), (right, scores, 'o')):
        for name, points in curves.items():
            axes.plot(*np.transpose(points), marker=marker, markersize=4, label=name)
        axes.set_xlabel('epoch')
        axes.grid(alpha=0.3)
        if curves:
            axes.legend(frameon=False, loc='upper left', bbox_to_anchor=(1, 1), fontsize='small')
    left.set(title='Training loss', yscale='log')
    right.set(title='Validation', ylim=(0, None))
    return figure_pixels(figure)


def _draw_sample(sample: DetDataSample, meta: Mapping[str, Any], bit_depth: int | None) -> Any:
    image, zoom = tile(read_image(sample.img_path, bit_depth)[..., ::-1])
    instances = [i for i in sample.get('instances', ()) if 'outline' in i]
    outlines, _, ignored = read_instances(instances)
    shapes = [[ring * zoom for ring in outline_rings(outline)] for outline in outlines]
    image = draw_polygons(image, shapes, [IGNORE_COLOUR if i else OUTLINE_COLOUR for i in ignored])
    pred = sample.pred_instances.clone()
    for key in {'polygons', 'bboxes'} & set(pred.keys()):
        pred[key] = pred[key] * zoom
    palette = palette_for(len(meta['classes']), meta.get('palette'))
    return draw_predictions(image, pred, meta['classes'], palette)


def draw_validation(
    samples: Sequence[DetDataSample], meta: Mapping[str, Any], bit_depth: int | None
) -> np.ndarray:
    """Each sample's predictions in colour, over its true outlines in white, as one RGB sheet."""
    return contact_sheet([_draw_sample(sample, meta, bit_depth) for sample in samples])
