"""From what each prior of a network has found to one picture's detections."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .detections import Detections
from .geometry.nms import ring_nms
from .geometry.rings import untangle

TEST_CFG: dict[str, Any] = dict(
    score_thr=0.01, nms_pre=None, nms=dict(iou_threshold=0.65), max_per_img=None
)
# The largest cap on an image's candidates. In an ONNX file's metadata it stands for none.
MAX_CANDIDATES = 100_000


def select(
    candidates: Detections,
    cfg: Mapping[str, Any],
    scale_factor: Sequence[float] = (1, 1),
    with_nms: bool = True,
) -> Detections:
    """Threshold, cap and suppress them. Those left are valid polygons, by falling score.

    Args:
        cfg: has the keys of `TEST_CFG`. A cap of None is no cap. `nms.class_agnostic` is also read.
        scale_factor: how the image was resized in x and y. The result undoes it.
    """
    found = candidates[(candidates.scores >= cfg['score_thr']) & (candidates.scores > 0)]
    found = found[np.argsort(-found.scores, kind='stable')[: cfg['nms_pre']]]
    if with_nms:
        groups = found.labels * (not cfg['nms'].get('class_agnostic'))
        threshold = cfg['nms']['iou_threshold']
        found = found[ring_nms(found.polygons, found.scores, groups, threshold, cfg['max_per_img'])]
    scale = np.array(scale_factor, found.polygons.dtype)
    centers = None if found.centers is None else found.centers / scale
    return replace(found, polygons=untangle(found.polygons / scale), centers=centers)
