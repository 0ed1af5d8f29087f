"""Polygon mAP as an MMEngine metric."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import shapely
import torch
from mmdet.registry import METRICS
from mmengine.evaluator import BaseMetric
from mmengine.logging import print_log

from ..datasets.coco_decoding import decode_rle
from ..datasets.records import read_instances
from ..errors import InputError, require_choice, require_positive
from ..geometry.outlines import as_outlines, mask_to_outline, outlines_to_rings, repair
from ..geometry.overlap import box_to_polygon, polygon_boxes
from ..geometry.stars import outlines_to_stars, star_to_polygon
from .matching import Matches, Shapes, match_image
from .precision import format_rows, summarise


def _array(values: Any, dtype: type) -> np.ndarray:
    if isinstance(values, torch.Tensor):
        values = values.detach().cpu().double().numpy()
    return np.ascontiguousarray(values, dtype)


def _predicted_rings(pred: Mapping[str, Any], size: tuple[int, int]) -> np.ndarray:
    """Whatever shapes a model gives: polygons, else masks, else boxes."""
    if 'polygons' in pred:
        return _array(pred['polygons'], float)
    if 'masks' in pred:
        masks = (
            decode_rle(m, size) if isinstance(m, dict) else m.cpu().numpy() for m in pred['masks']
        )
        return outlines_to_rings(as_outlines([mask_to_outline(mask) for mask in masks]))
    return _array(box_to_polygon(torch.as_tensor(pred['bboxes'])), float)


@METRICS.register_module()
class PolygonMetric(BaseMetric):
    """COCO-style AP on exact polygon IoU, in the coordinates of the original images.

    It scores any detector: one with masks by their outlines, and one with boxes by those boxes.
    The keys are `mAP`, `mAP_50` and `mAP_75`; `mAP_s`, `mAP_m` and `mAP_l`; `mAP_centre`,
    `mAP_middle` and `mAP_rim`; `class/<name>`; and `camera/<name>`. Where there is nothing to
    find, the value is NaN and is left out of every mean.

    Args:
        truth: 'outline' for the full outlines, which compares with any mask AP, or 'star' for
            their sampled polygons, as in the paper.
        predictions: 'polygon', or 'box' to reduce each prediction to its bounding box.
        num_rays: of the true stars. The default is the predicted polygons', or else 24.
        max_dets: the most detections that count for one class in one image. By default all
            count; pycocotools stops at 100.
        **kwargs: as for `BaseMetric`.
    """

    default_prefix = 'polygon'

    def __init__(
        self,
        truth: str = 'outline',
        predictions: str = 'polygon',
        num_rays: int | None = None,
        max_dets: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if max_dets is not None:
            require_positive('max_dets', max_dets)
        self.truth = require_choice('truth', truth, ('outline', 'star'))
        self.predictions = require_choice('predictions', predictions, ('polygon', 'box'))
        self.num_rays, self.max_dets = num_rays, max_dets

    def _truth(self, sample: Mapping[str, Any]) -> Shapes:
        if 'instances' not in sample:
            raise InputError("PolygonMetric needs 'instances' in the test pipeline's meta_keys")
        outlines, labels, ignored = read_instances(sample['instances'])
        if self.truth == 'star' and not ignored.all():
            polygons = sample['pred_instances'].get('polygons')
            rays = self.num_rays or (24 if polygons is None else polygons.shape[1])
            tips = star_to_polygon(outlines_to_stars(outlines[~ignored], rays))
            outlines[~ignored] = repair(shapely.polygons(tips))
        return Shapes(outlines_to_rings(outlines), labels, ignored)

    def _detections(self, pred: Mapping[str, Any], size: tuple[int, int]) -> Shapes:
        rings, scores = _predicted_rings(pred, size), _array(pred['scores'], float)
        if not (np.isfinite(rings).all() and np.isfinite(scores).all()):
            raise FloatingPointError('a predicted shape or score is NaN or infinite')
        if self.predictions == 'box':
            rings = _array(box_to_polygon(polygon_boxes(torch.from_numpy(rings))), float)
        return Shapes(rings, _array(pred['labels'], np.int64), scores)

    def process(self, data_batch: Any, data_samples: Sequence[Mapping[str, Any]]) -> None:
        """Match each image at once, on its own rank, and keep only the outcomes."""
        for sample in data_samples:
            size = (int(sample['ori_shape'][1]), int(sample['ori_shape'][0]))
            detections, truth = (
                self._detections(sample['pred_instances'], size),
                self._truth(sample),
            )
            matches = match_image(detections, truth, size, sample.get('lens'), self.max_dets)
            self.results.append((sample.get('camera'), list(matches)))

    def compute_metrics(
        self, results: list[tuple[str | None, list[np.ndarray]]]
    ) -> dict[str, float]:
        """Log the table and return its AP column."""
        images = [Matches(*columns) for _, columns in results]
        most = max(
            np.bincount(i.truth_labels[i.truth_counts[:, 0]], minlength=1).max() for i in images
        )
        if self.max_dets and most > self.max_dets:
            print_log(
                f'An image has {most} objects of one class, but only {self.max_dets} detections '
                "count. Set the metric's max_dets to None.",
                'current',
                logging.WARNING,
            )
        rows = summarise(images, [camera for camera, _ in results], self.dataset_meta['classes'])
        shapes = 'Predictions reduced to boxes' if self.predictions == 'box' else 'Predictions'
        print_log(
            f'{shapes}, against the true {self.truth}s of {len(images)} images:\n'
            + format_rows(rows),
            'current',
        )
        overall = {'mAP': rows[0].ap, 'mAP_50': rows[0].ap50, 'mAP_75': rows[0].ap75}
        return overall | {row.key: row.ap for row in rows[1:]}
