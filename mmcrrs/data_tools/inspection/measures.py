"""Counts, fits and the best AP of some records."""

from collections.abc import Sequence

import numpy as np
import shapely

from ...compat.noise import quiet_logs
from ...datasets.base import Record
from ...datasets.records import read_instances
from ...evaluation import PolygonMetric
from ...geometry.fits import RAY_COUNTS, fit_ious, outline_iou
from ...geometry.stars import outlines_to_stars, star_to_polygon

# With this many, a class's mean IoU has a standard error of about 0.005 at most.
MAX_FITTED = 2000
# The finest feature map has one cell for this many pixels each way.
SMALL_SIDE = 8


def objects_by_class(records: Sequence[Record], num_classes: int) -> list[list[Record]]:
    """The instances of each class, ignore regions aside."""
    objects: list[list[Record]] = [[] for _ in range(num_classes)]
    for record in records:
        for instance in record['instances']:
            if not instance['ignore_flag']:
                objects[instance['bbox_label']].append(instance)
    return objects


def count_small(records: Sequence[Record], scale: Sequence[int]) -> int:
    """How many objects are under `SMALL_SIDE` both ways, with the image fitted to `scale`."""
    count = 0
    for record in records:
        sides = record['width'], record['height']
        zoom = min(max(scale) / max(sides), min(scale) / min(sides))
        boxes = [i['bbox'] for i in record['instances'] if not i['ignore_flag']]
        count += sum(max(x2 - x1, y2 - y1) * zoom < SMALL_SIDE for x1, y1, x2, y2 in boxes)
    return count


def mean_fits(instances: Sequence[Record], num_rays: int) -> dict[str, float]:
    """Each kind of shape's mean IoU with the outlines, or with a seeded sample of them."""
    chosen = np.random.RandomState(0).permutation(len(instances))[:MAX_FITTED]
    outlines, _, _ = read_instances([instances[index] for index in chosen])
    ious = fit_ious(outlines, sorted({*RAY_COUNTS, num_rays}))
    return {name: float(values.mean()) for name, values in ious.items()}


def best_ap(records: Sequence[Record], classes: Sequence[str], num_rays: int) -> dict[str, float]:
    """`PolygonMetric` for a model that predicts every target exactly, and ranks them by fit."""
    metric = PolygonMetric()
    metric.dataset_meta = dict(classes=classes)
    for record in records:
        outlines, labels, _ = read_instances(
            [i for i in record['instances'] if not i['ignore_flag']]
        )
        polygons = star_to_polygon(outlines_to_stars(outlines, num_rays))
        scores = outline_iou(outlines, shapely.polygons(polygons))
        predictions = dict(polygons=polygons, labels=labels, scores=scores)
        shape = record['height'], record['width']
        metric.process(None, [dict(record, ori_shape=shape, pred_instances=predictions)])
    with quiet_logs():
        return metric.compute_metrics(metric.results)
