"""From one image's decoded priors to its final detections."""

from collections.abc import Mapping, Sequence
from typing import Any

from mmengine.structures import InstanceData
from torch import Tensor

from ..geometry import polygon_boxes, polygon_nms, star_to_polygon

TEST_CFG: dict[str, Any] = dict(
    score_thr=0.01, nms_pre=1000, nms=dict(iou_threshold=0.65), max_per_img=100
)


def select_detections(
    stars: Tensor,
    scores: Tensor,
    labels: Tensor,
    cfg: Mapping[str, Any] | None = None,
    scale_factor: Sequence[float] = (1, 1),
    with_nms: bool = True,
) -> InstanceData:
    """Threshold, cap and suppress the priors' stars (P, 2 + N), scores (P,) and labels (P,).

    Args:
        cfg: a model's `test_cfg`; see `TEST_CFG` for its keys and their defaults. `nms_pre` bounds
            the time when every prior passes the threshold. `nms.class_agnostic` is also read.
        scale_factor: how the image was resized in x and y. The results undo it.

    Returns:
        `polygons` (n, N, 2), `centers`, `bboxes`, `scores` and `labels`, by falling score.
    """
    cfg = {**TEST_CFG, **(cfg or {})}
    passed = (scores >= cfg['score_thr']).nonzero()[:, 0]
    kept = passed[scores[passed].sort(descending=True, stable=True).indices[: cfg['nms_pre']]]
    polygons = star_to_polygon(stars[kept])
    if with_nms:
        groups = labels[kept] * (not cfg['nms'].get('class_agnostic', False))
        threshold = cfg['nms']['iou_threshold']
        survivors = polygon_nms(polygons, scores[kept], groups, threshold, cfg['max_per_img'])
        kept, polygons = kept[survivors], polygons[survivors]
    scale = polygons.new_tensor(scale_factor)
    polygons = polygons / scale
    return InstanceData(
        polygons=polygons,
        centers=stars[kept, :2] / scale,
        bboxes=polygon_boxes(polygons),
        scores=scores[kept],
        labels=labels[kept],
    )
