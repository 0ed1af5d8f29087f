"""From one image's decoded priors to its final detections."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from mmengine.structures import InstanceData
from pycocotools import mask as coco_mask
from torch import Tensor

from ..detections import Detections
from ..errors import InputError, require_choice
from ..selection import TEST_CFG, select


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

    def checked(self) -> 'Decoded':
        """Itself, unless it holds NaN, which would pass no threshold and so never show."""
        if not (self.polygons.sum() + self.scores.sum()).isfinite():
            raise FloatingPointError("the network's output holds NaN or infinity")
        return self

    def candidates(self, least: float) -> Detections:
        """One image's priors that score at least this. Only those leave the device."""
        passed = (self.scores >= least).nonzero()[:, 0]
        parts = self.polygons, self.scores.float(), self.labels, self.stars[:, :2]
        polygons, scores, labels, centers = (own[passed].detach().cpu().numpy() for own in parts)
        return Detections(polygons, scores, labels, centers)


def as_instances(found: Detections) -> InstanceData:
    """Detections as the tensors that MMDetection's metrics and hooks take."""
    arrays = dict(found.columns(), bboxes=found.bboxes)
    return InstanceData(**{name: torch.from_numpy(array) for name, array in arrays.items()})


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
    """`select` for a head: the result is on the device of the priors.

    With `cfg['masks']` it also has `masks` (see `polygon_masks`), for which `image_shape` is the
    (H, W) of the image that the results are in.
    """
    cfg = {**TEST_CFG, **(cfg or {})}
    found = as_instances(select(priors.candidates(cfg['score_thr']), cfg, scale_factor, with_nms))
    found = found.to(priors.scores.device)
    if cfg.get('masks'):
        if image_shape is None:
            raise InputError("test_cfg.masks needs 'ori_shape' in the test pipeline's meta_keys")
        found.masks = polygon_masks(found.polygons, image_shape, cfg['masks'])
    return found
