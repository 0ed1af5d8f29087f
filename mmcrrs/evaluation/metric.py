"""Polygon mAP as an MMEngine metric."""

import logging
from collections import Counter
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
from ..geometry.overlap import box_to_polygon
from ..geometry.stars import outlines_to_stars, star_to_polygon
from .matching import Matches, Shapes, enclosed, match_image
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


def _kind(instance: Mapping[str, Any]) -> str | None:
    """The kind of box that an object's shape is, if it is one. A region is met as it is."""
    return None if 'box' in instance or instance['ignore_flag'] else instance.get('box_kind')


def _as_labelled(instance: Mapping[str, Any]) -> Mapping[str, Any]:
    """An object as it was before a model outlined it."""
    if 'box' not in instance:
        return instance
    ignored = instance['ignore_flag'] and not instance['rejected']
    own = {key: instance[key] for key in ('bbox_label', 'box_kind')}
    return dict(own, outline=instance['box'], ignore_flag=ignored)


def _describe(kinds: Counter[str | None], shape: str, images: int) -> str:
    """What the predictions were scored against."""
    names = {None: f'true {shape}s', 'made': f'model-labelled {shape}s'}
    parts = {names.get(kind, f'{kind} boxes'): count for kind, count in kinds.items() if count}
    listed = [f'{count} {name}' if len(parts) > 1 else name for name, count in parts.items()]
    text = f'against the {" and ".join(listed) or names[None]} of {images} images'
    if kinds['upright'] or kinds['rotated']:
        text += ". A box is compared with a prediction's own enclosing box, so this is box AP"
    return text


@METRICS.register_module()
class PolygonMetric(BaseMetric):
    """COCO-style AP on exact polygon IoU, in the coordinates of the original images.

    It scores any detector: one with masks by their outlines, and one with boxes by those boxes.
    The keys are `mAP`, `mAP_50` and `mAP_75`; `mAP_s`, `mAP_m` and `mAP_l`; `mAP_centre`,
    `mAP_middle` and `mAP_rim`; `class/<name>`; and `camera/<name>`. Where there is nothing to
    find, the value is NaN and is left out of every mean.

    An object that has only a box is compared with each prediction's own upright or rotated box.
    Where outlines were made from boxes, `mAP_boxes` is the AP against those boxes.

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

    def _truth(self, instances: Sequence[Any], pred: Mapping[str, Any]) -> Shapes:
        outlines, labels, ignored = read_instances(instances)
        if (
            self.truth == 'star'
            and (cast := ~ignored & np.array([not _kind(i) for i in instances], bool)).any()
        ):
            polygons = pred.get('polygons')
            rays = self.num_rays or (24 if polygons is None else polygons.shape[1])
            tips = star_to_polygon(outlines_to_stars(outlines[cast], rays))
            outlines[cast] = repair(shapely.polygons(tips))
        return Shapes(outlines_to_rings(outlines), labels, ignored)

    def _detections(self, pred: Mapping[str, Any], size: tuple[int, int]) -> Shapes:
        rings, scores = _predicted_rings(pred, size), _array(pred['scores'], float)
        if not (np.isfinite(rings).all() and np.isfinite(scores).all()):
            raise FloatingPointError('a predicted shape or score is NaN or infinite')
        if self.predictions == 'box':
            rings = enclosed(rings, 'upright')
        return Shapes(rings, _array(pred['labels'], np.int64), scores)

    def process(self, data_batch: Any, data_samples: Sequence[Mapping[str, Any]]) -> None:
        """Match each image at once, on its own rank, and keep only the outcomes."""
        for sample in data_samples:
            if 'instances' not in sample:
                raise InputError("PolygonMetric needs 'instances' in the test pipeline's meta_keys")
            size = (int(sample['ori_shape'][1]), int(sample['ori_shape'][0]))
            instances, pred = sample['instances'], sample['pred_instances']
            detections, versions = self._detections(pred, size), [instances]
            if made := sum('box' in instance for instance in instances):
                versions.append(list(map(_as_labelled, instances)))
            matches = []
            for own in versions:
                truth, kinds = self._truth(own, pred), list(map(_kind, own))
                found = match_image(
                    detections, truth, size, sample.get('lens'), self.max_dets, kinds
                )
                matches.append(list(found))
            counted = Counter(
                'made' if 'labelled_by' in i else _kind(i)
                for i in instances
                if not i['ignore_flag']
            )
            self.results.append(
                (sample.get('camera'), matches[0], matches[1] if made else None, dict(counted))
            )

    def compute_metrics(self, results: list[tuple[Any, ...]]) -> dict[str, float]:
        """Log the table and return its AP column."""
        cameras, outcomes, against_boxes, kinds = zip(*results, strict=True)
        images, classes = [Matches(*columns) for columns in outcomes], self.dataset_meta['classes']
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
        rows = summarise(images, cameras, classes)
        if any(against_boxes):
            boxes = [Matches(*(b or own)) for b, own in zip(against_boxes, outcomes, strict=True)]
            row = summarise(boxes, [None] * len(boxes), classes)[0]
            rows.insert(
                1, row._replace(key='mAP_boxes', title='all, as boxes against the original boxes')
            )
        truth = _describe(sum(map(Counter, kinds), Counter()), self.truth, len(images))
        shapes = 'Predictions reduced to boxes' if self.predictions == 'box' else 'Predictions'
        print_log(
            f'{shapes}, {truth}:\n{format_rows(rows)}',
            'current',
        )
        overall = {'mAP': rows[0].ap, 'mAP_50': rows[0].ap50, 'mAP_75': rows[0].ap75}
        return overall | {row.key: row.ap for row in rows[1:]}
