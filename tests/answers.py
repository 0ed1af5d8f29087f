"""A detector that knows the answers, so that a moment's training has a score to compare."""

import numpy as np
import shapely
import torch
from mmdet.models import BaseDetector
from mmengine.structures import InstanceData

from mmcrrs.datasets.records import read_instances
from mmcrrs.geometry.outlines import outlines_to_rings


def _truth(sample, like):
    """The sample's objects as detections, with the kind of shape that the model has given."""
    outlines, labels, _ = read_instances([i for i in sample.instances if not i['ignore_flag']])
    found = InstanceData(
        bboxes=torch.tensor(shapely.bounds(outlines)),
        labels=torch.tensor(labels),
        scores=torch.ones(len(labels)),
    )
    if 'polygons' in like:
        found.polygons = torch.tensor(outlines_to_rings(outlines))
    elif 'masks' in like:
        y, x = np.indices(like.masks.shape[1:]) + 0.5
        found.masks = torch.tensor(shapely.contains_xy(outlines[:, None, None], x, y))
    return found


def give_answers(monkeypatch):
    """Score the true objects in the place of any model's own detections, which must be finite.

    A run whose loaders, loop and metric fit together then has an AP of 1. This returns a list that
    gets the number of the model's own detections in each image.
    """
    stock, counts = BaseDetector.add_pred_to_datasample, []

    def add(model, samples, results):
        assert all(values.isfinite().all() for own in results for values in own.values())
        counts.extend(map(len, results))
        return stock(model, samples, list(map(_truth, samples, results)))

    monkeypatch.setattr(BaseDetector, 'add_pred_to_datasample', add)
    return counts
