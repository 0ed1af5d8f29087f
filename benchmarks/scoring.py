"""Polygon mAP against pycocotools' mask AP."""

import contextlib
import io
from typing import Any

import numpy as np
import shapely
import torch
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from mmcrrs.datasets.records import make_instances
from mmcrrs.evaluation import PolygonMetric
from mmcrrs.geometry import star_to_polygon

from .data import VERTICES
from .shapes import HEIGHT, NUM_CLASSES, WIDTH, perturbed, random_stars
from .timing import Contest

DISTINCT_IMAGES = 250


def _image(rng: np.random.Generator, objects: int, detections: int) -> dict[str, Any]:
    stars = random_stars(rng, objects, (WIDTH, HEIGHT), VERTICES)
    labels, rings = rng.integers(NUM_CLASSES, size=objects), star_to_polygon(stars)
    names = [('', label, False) for label in labels.tolist()]
    picks = rng.integers(objects, size=detections)
    columns = np.r_[0, 1, 2 + np.round(np.arange(24) * VERTICES / 24).astype(int)]
    found = dict(
        polygons=torch.tensor(star_to_polygon(perturbed(rng, stars[picks][:, columns], 0.1))),
        labels=torch.tensor(labels[picks]),
        scores=torch.tensor(rng.random(detections)),
    )
    instances = make_instances(shapely.polygons(rings), names, (WIDTH, HEIGHT), [])
    return dict(ori_shape=(HEIGHT, WIDTH), instances=instances, pred_instances=found, rings=rings)


def _polygon_map(images: list[dict[str, Any]]) -> float:
    metric = PolygonMetric()
    metric.dataset_meta = dict(classes=[str(label) for label in range(NUM_CLASSES)])
    metric.process(None, images)
    return metric.evaluate(len(images))['polygon/mAP']


def _mask_map(images: list[dict[str, Any]]) -> float:
    objects: list[dict[str, Any]] = []
    found = []
    for key, image in enumerate(images):
        masks = coco_mask.frPyObjects(
            image['rings'].reshape(-1, 2 * VERTICES).tolist(), HEIGHT, WIDTH
        )
        for instance, mask in zip(image['instances'], masks, strict=True):
            entry = dict(image_id=key, category_id=instance['bbox_label'], segmentation=mask)
            objects.append(dict(entry, id=len(objects) + 1, iscrowd=0, area=coco_mask.area(mask)))
        pred = image['pred_instances']
        masks = coco_mask.frPyObjects(pred['polygons'].flatten(1).tolist(), HEIGHT, WIDTH)
        for mask, label, score in zip(
            masks, pred['labels'].tolist(), pred['scores'].tolist(), strict=True
        ):
            found.append(dict(image_id=key, category_id=label, segmentation=mask, score=score))
    truth = COCO()
    truth.dataset = dict(
        info={},
        images=[dict(id=key, width=WIDTH, height=HEIGHT) for key in range(len(images))],
        categories=[dict(id=label) for label in range(NUM_CLASSES)],
        annotations=objects,
    )
    with contextlib.redirect_stdout(io.StringIO()):
        truth.createIndex()
        evaluation = COCOeval(truth, truth.loadRes(found), 'segm')
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return float(evaluation.stats[0])


def scoring_contest(images: int = 1000, objects: int = 16, detections: int = 100) -> Contest:
    """From polygons in memory to the final AP."""
    rng = np.random.default_rng(0)
    distinct = [_image(rng, objects, detections) for _ in range(min(images, DISTINCT_IMAGES))]
    samples = [distinct[index % len(distinct)] for index in range(images)]
    return Contest(lambda: _polygon_map(samples), lambda: _mask_map(samples), images, 1)
