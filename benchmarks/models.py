"""The head's training step and whole-model prediction, against MMDetection's detectors.

The networks have random weights, so their heads' outputs are replaced by made-up ones that give
both sides the same candidates.
"""

from pathlib import Path
from typing import Any

import mmdet
import numpy as np
import torch
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmengine import Config
from mmengine.model import revert_sync_batchnorm
from mmengine.structures import InstanceData
from torch import Tensor, nn

from mmcrrs.apis import load_config
from mmcrrs.geometry import polygon_boxes, star_to_polygon
from mmcrrs.models.coding import encode_stars

from .shapes import HEIGHT, NUM_CLASSES, WIDTH, perturbed, random_stars
from .timing import Contest, Job

SIDE = 640
STRIDES = (8, 16, 32)
OWN_CONFIGS = {'ours': 'yolox_s_crrs.py', 'plus': 'yolox_s_crrs_plus.py'}
STOCK_CONFIGS = {
    'yolox': 'yolox/yolox_s_8xb8-300e_coco.py',
    'rtmdet': 'rtmdet/rtmdet-ins_s_8xb32-300e_coco.py',
}


def _build(name: str, device: str) -> Any:
    """Our model or a stock one, for 8 classes, in the same layout and with the same activation."""
    if name in OWN_CONFIGS:
        cfg = load_config(OWN_CONFIGS[name]).model
    else:
        path = Path(mmdet.__file__).parent / '.mim/configs' / STOCK_CONFIGS[name]
        cfg = Config.fromfile(str(path), lazy_import=False).model
        for part in (cfg.backbone, cfg.neck, cfg.bbox_head):
            part.act_cfg = dict(type='SiLU')
    cfg.bbox_head.num_classes = NUM_CLASSES
    model = revert_sync_batchnorm(MODELS.build(cfg)).to(device).eval()
    return nn.Module.to(model, memory_format=torch.channels_last)  # type: ignore[call-overload]


def _priors() -> Tensor:
    """x, y, stride, stride (P, 4)."""
    grids = [torch.arange(0.0, SIDE, stride) for stride in STRIDES]
    cells = [torch.cartesian_prod(grid, grid).flip(1) for grid in grids]
    return torch.cat(
        [nn.functional.pad(c, (0, 2), value=s) for c, s in zip(cells, STRIDES, strict=True)]
    )


def _raw_boxes(stars: Tensor, priors: Tensor) -> Tensor:
    """What a box head outputs for the bounding boxes of these stars."""
    low, high = polygon_boxes(star_to_polygon(stars)).split(2, -1)
    centres, sizes = (
        ((low + high) / 2 - priors[:, :2]) / priors[:, 2:],
        (high - low) / priors[:, 2:],
    )
    return torch.cat([centres, sizes.log()], -1)


def _maps(flat: Tensor, device: str) -> list[Tensor]:
    """Outputs (B, P, C) as a map (B, C, H, W) for each level."""
    sides = [SIDE // stride for stride in STRIDES]
    levels = flat.to(device).split([side * side for side in sides], 1)
    return [
        level.reshape(len(flat), side, side, -1).contiguous().permute(0, 3, 1, 2)
        for level, side in zip(levels, sides, strict=True)
    ]


def _head_outputs(
    stars: Tensor, cls: Tensor, obj: Tensor, boxes: bool, device: str
) -> tuple[list[Tensor], ...]:
    raw = (_raw_boxes if boxes else encode_stars)(stars, _priors())
    return _maps(cls, device), _maps(raw, device), _maps(obj, device)


def loss_contest(device: str, objects: int = 60, images: int = 8) -> Contest:
    """Assignment, loss and backward. Each prior predicts a rough copy of its nearest object."""
    rng, batch, guesses = np.random.default_rng(0), [], []
    for _ in range(images):
        stars = torch.tensor(random_stars(rng, objects, (SIDE, SIDE))).float()
        nearest = torch.cdist(_priors()[:, :2], stars[:, :2]).argmin(1)
        guesses.append(torch.tensor(perturbed(rng, stars[nearest].numpy(), 0.15)).float())
        labels = torch.tensor(rng.integers(NUM_CLASSES, size=objects))
        boxes = polygon_boxes(star_to_polygon(stars))
        batch.append(InstanceData(stars=stars, bboxes=boxes, labels=labels).to(device))
    logits = torch.tensor(rng.normal(-3, 1, (images, len(_priors()), NUM_CLASSES + 1))).float()

    def job(name: str) -> Job:
        head = _build(name, device).bbox_head
        outputs = _head_outputs(
            torch.stack(guesses), logits[..., 1:], logits[..., :1], name != 'ours', device
        )
        leaves = [level.requires_grad_() for kind in outputs for level in kind]

        def step() -> object:
            losses = head.loss_by_feat(*outputs, batch, [{}] * images)
            return torch.autograd.grad(torch.stack(list(losses.values())).sum(), leaves)

        return step

    return Contest(job('ours'), job('yolox'), images, 7)


def _planted_outputs(boxes: bool, device: str, rays: int) -> tuple[list[Tensor], ...]:
    """1,000 candidates, ten for each of 100 separate objects, so that NMS keeps 100."""
    rng, count = np.random.default_rng(0), len(_priors())
    objects = random_stars(rng, 100, (SIDE, SIDE), rays)
    objects[:, :2] = (np.indices((10, 10)).reshape(2, -1).T + 0.5) * SIDE / 10
    chosen = torch.tensor(rng.choice(count, 1000, replace=False))
    stars = torch.ones(1, count, 2 + rays)
    stars[0, chosen] = torch.tensor(perturbed(rng, objects.repeat(10, 0), 0.02)).float()
    cls, obj = torch.full((1, count, NUM_CLASSES), -9.0), torch.full((1, count, 1), -9.0)
    cls[0, chosen, torch.arange(1000) // 10 % NUM_CLASSES] = 2.0
    obj[0, chosen, 0] = torch.tensor(rng.uniform(-2, 2, 1000)).float()
    return _head_outputs(stars, cls, obj, boxes, device)


def _prediction(name: str, device: str) -> Job:
    model = _build(name, device)
    if name == 'rtmdet':
        model.bbox_head.test_cfg.update(
            score_thr=0.0, nms_pre=334, max_per_img=100, min_bbox_size=-1
        )
    else:
        outputs = _planted_outputs(
            name == 'yolox', device, getattr(model.bbox_head, 'num_rays', 24)
        )
        model.bbox_head.register_forward_hook(lambda *_: outputs)
    image = torch.rand(1, 3, SIDE, SIDE, device=device)
    meta = dict(ori_shape=(HEIGHT, WIDTH), img_shape=(SIDE, SIDE), scale_factor=(0.5, 0.5))

    @torch.no_grad()
    def predict() -> InstanceData:
        found = model.predict(image, [DetDataSample(metainfo=meta)])[0].pred_instances
        if len(found) != 100:
            raise RuntimeError(
                f'{name} kept {len(found)} detections, where the benchmark needs 100'
            )
        return found

    return predict


def prediction_contest(device: str, peer: str, ours: str = 'ours') -> Contest:
    """From a 640x640 tensor to 100 detections in a 1280x966 image, for two models by name."""
    return Contest(
        _prediction(ours, device), _prediction(peer, device), 1, 5 if peer == 'rtmdet' else 40
    )
