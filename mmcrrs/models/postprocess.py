"""From one image's decoded priors to its final detections."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from mmengine.structures import InstanceData
from pycocotools import mask as coco_mask
from torch import Tensor

from ..errors import InputError, require_choice
from ..geometry import polygon_boxes, polygon_nms
from ..geometry.contours import untangle

TEST_CFG: dict[str, Any] = dict(
    score_thr=0.01, nms_pre=None, nms=dict(iou_threshold=0.65), max_per_img=None
)
# The largest cap on an image's candidates. In an ONNX file's metadata it stands for none.
MAX_CANDIDATES = 100_000


class Decoded(NamedTuple):
    """What every prior has found, for a batch (B, P, ...) or for one image (P, ...)."""

    polygons: Tensor  # (..., V, 2)
    stars: Tensor  # (..., 2 + N). A `ContourRefiner`'s polygons start from these.
    scores: Tensor
    labels: Tensor

    @classmethod
    def one_by_one(cls, decode: Callable[[Tensor], 'Decoded'], images: Tensor) -> 'Decoded':
        """A batch's, from each image by itself, so that none depends on the others."""
        return cls(*map(torch.cat, zip(*map(decode, images.split(1)), strict=True)))

    def images(self) -> list['Decoded']:
        """A batch's images, one by one."""
        return [Decoded(*image) for image in zip(*self, strict=True)]


def polygon_masks(
    polygons: Tensor, shape: Sequence[int], form: str
) -> list[dict[str, Any]] | Tensor:
    """Polygons (n, N, 2) rasterised as COCO does it, in an image of shape (H, W).

    `form` is 'rle' for run-length dicts, or 'bitmap' for a bool tensor (n, H, W). `CocoMetric`
    takes either, and 100 bitmaps of a WoodScape frame fill 124 MB.
    """
    require_choice('test_cfg.masks', form, ('rle', 'bitmap'))
    height, width = int(shape[0]), int(shape[1])
    rings = polygons.flatten(1).tolist()
    rles = coco_mask.frPyObjects(rings, height, width) if rings else []
    if form == 'rle':
        return rles
    bitmaps = coco_mask.decode(rles) if rles else np.zeros((height, width, 0), np.uint8)
    return torch.from_numpy(bitmaps).permute(2, 0, 1).to(polygons.device, torch.bool)


def select_detections(
    priors: Decoded,
    cfg: Mapping[str, Any] | None = None,
    scale_factor: Sequence[float] = (1, 1),
    with_nms: bool = True,
    image_shape: Sequence[int] | None = None,
) -> InstanceData:
    """Threshold, cap and suppress one image's priors. Every polygon that is left is valid.

    Args:
        cfg: a model's `test_cfg`; see `TEST_CFG` for its keys and their defaults. A cap of None
            is no cap. `nms.class_agnostic` is also read.
        scale_factor: how the image was resized in x and y. The results undo it.
        image_shape: the (H, W) of the image that the results are in. `cfg['masks']` needs it.

    Returns:
        `polygons` (n, N, 2), `centers`, `bboxes`, `scores` and `labels`, by falling score. With
        `cfg['masks']`, also `masks`: see `polygon_masks`.
    """
    cfg = {**TEST_CFG, **(cfg or {})}
    _, stars, scores, labels = priors
    passed = ((scores >= cfg['score_thr']) & (scores > 0)).nonzero()[:, 0]
    kept = passed[scores[passed].sort(descending=True, stable=True).indices[: cfg['nms_pre']]]
    polygons = priors.polygons[kept]
    if with_nms:
        groups = torch.zeros_like(kept) if cfg['nms'].get('class_agnostic') else labels[kept]
        threshold = cfg['nms']['iou_threshold']
        survivors = polygon_nms(polygons, scores[kept], groups, threshold, cfg['max_per_img'])
        kept, polygons = kept[survivors], polygons[survivors]
    scale = polygons.new_tensor(scale_factor)
    polygons = untangle(polygons / scale)
    found = InstanceData(
        polygons=polygons,
        centers=stars[kept, :2] / scale,
        bboxes=polygon_boxes(polygons),
        scores=scores[kept],
        labels=labels[kept],
    )
    if cfg.get('masks'):
        if image_shape is None:
            raise InputError("test_cfg.masks needs 'ori_shape' in the test pipeline's meta_keys")
        found.masks = polygon_masks(polygons, image_shape, cfg['masks'])
    return found
