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
from mmcrrs.compat.amp import auto_amp_optim_wrapper
from mmcrrs.geometry import polygon_boxes, star_to_polygon
from mmcrrs.geometry.contours import resample
from mmcrrs.models.coding import encode_stars
from mmcrrs.models.head import OUTLINE_VERTICES

from .shapes import HEIGHT, NUM_CLASSES, WIDTH, perturbed, random_stars
from .timing import Contest, Job

SIDE = 640
STRIDES = (8, 16, 32)
OWN_CONFIGS = {'ours': 'yolox_s_crrs.py', 'plus': 'yolox_s_crrs_plus.py'}
RAYS = {'plus': 36}
STOCK_CONFIGS = {
    'yolox': 'yolox/yolox_s_8xb8-300e_coco.py',
    'rtmdet': 'rtmdet/rtmdet-ins_s_8xb32-300e_coco.py',
}


def build_model(name: str, device: str) -> Any:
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


def _priors(height: int = SIDE) -> Tensor:
    """x, y, stride, stride (P, 4)."""
    grids = [[torch.arange(0.0, side, stride) for side in (height, SIDE)] for stride in STRIDES]
    cells = [torch.cartesian_prod(*grid).flip(1) for grid in grids]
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


def _maps(flat: Tensor, device: str, height: int) -> list[Tensor]:
    """Outputs (B, P, C) as a map (B, C, H, W) for each level."""
    sizes = [(height // stride, SIDE // stride) for stride in STRIDES]
    levels = flat.to(device).split([rows * columns for rows, columns in sizes], 1)
    return [
        level.reshape(len(flat), *size, -1).contiguous().permute(0, 3, 1, 2)
        for level, size in zip(levels, sizes, strict=True)
    ]


def _head_outputs(
    stars: Tensor, cls: Tensor, obj: Tensor, boxes: bool, device: str, height: int = SIDE
) -> tuple[list[Tensor], ...]:
    raw = (_raw_boxes if boxes else encode_stars)(stars, _priors(height))
    return tuple(_maps(flat, device, height) for flat in (cls, raw, obj))


def _batch(name: str, device: str, objects: int, images: int) -> tuple[list[InstanceData], Tensor]:
    """A model's targets, and at each prior a rough copy of its nearest object."""
    rng, batch, guesses = np.random.default_rng(0), [], []
    for _ in range(images):
        stars = torch.tensor(random_stars(rng, objects, (SIDE, SIDE), RAYS.get(name, 24))).float()
        nearest = torch.cdist(_priors()[:, :2], stars[:, :2]).argmin(1)
        guesses.append(torch.tensor(perturbed(rng, stars[nearest].numpy(), 0.15)).float())
        labels, rings = (
            torch.tensor(rng.integers(NUM_CLASSES, size=objects)),
            star_to_polygon(stars),
        )
        own = dict(stars=stars, bboxes=polygon_boxes(rings), labels=labels)
        batch.append(InstanceData(**own, outlines=resample(rings, OUTLINE_VERTICES)).to(device))
    return batch, torch.stack(guesses)


def loss_step(name: str, device: str, objects: int, images: int) -> Job:
    """Assignment, loss and backward."""
    head, rng = build_model(name, device).bbox_head, np.random.default_rng(0)
    batch, guesses = _batch(name, device, objects, images)
    logits = torch.tensor(rng.normal(-3, 1, (images, len(_priors()), NUM_CLASSES + 1))).float()
    outputs = _head_outputs(guesses, logits[..., 1:], logits[..., :1], name == 'yolox', device)
    leaves = [level.requires_grad_() for kind in outputs for level in kind]
    features = [torch.zeros(images, head.in_channels, SIDE // 8, SIDE // 8, device=device)]
    extra = dict(features=features) if name == 'plus' else {}

    def step() -> object:
        losses = head.loss_by_feat(*outputs, batch, [{}] * images, **extra)
        return torch.autograd.grad(torch.stack(list(losses.values())).sum(), leaves)

    return step


def loss_contest(device: str, objects: int = 60, images: int = 8) -> Contest:
    """The paper's head against YOLOX's."""
    ours, peer = (loss_step(name, device, objects, images) for name in ('ours', 'yolox'))
    return Contest(ours, peer, images, 7)


def training_step(name: str, device: str, images: int, objects: int = 60) -> Job:
    """A whole model's forward and backward pass in mixed precision, as `--amp` chooses it."""
    model, inputs = build_model(name, device).train(), torch.rand(images, 3, SIDE, SIDE).to(device)
    wrapper = auto_amp_optim_wrapper(optimizer=torch.optim.SGD(model.parameters(), lr=0))
    samples = [DetDataSample(gt_instances=i) for i in _batch(name, device, objects, images)[0]]

    def step() -> None:
        with wrapper.optim_context(model):
            loss = model.parse_losses(model.loss(inputs, samples))[0]
        wrapper.update_params(loss)

    return step


def planted_outputs(
    boxes: bool, device: str, rays: int, objects: int = 100, height: int = SIDE
) -> tuple[list[Tensor], ...]:
    """Ten candidates for each of up to 100 separate objects, so that NMS keeps one of each."""
    rng, count, planted = np.random.default_rng(0), len(_priors(height)), 10 * objects
    shapes = random_stars(rng, objects, (SIDE, SIDE), rays)
    shapes[:, :2] = (np.indices((10, 10)).reshape(2, -1).T[:objects] + 0.5) * (SIDE, height) / 10
    chosen = torch.tensor(rng.choice(count, planted, replace=False))
    stars = torch.ones(1, count, 2 + rays)
    stars[0, chosen] = torch.tensor(perturbed(rng, shapes.repeat(10, 0), 0.02)).float()
    cls, obj = torch.full((1, count, NUM_CLASSES), -9.0), torch.full((1, count, 1), -9.0)
    cls[0, chosen, torch.arange(planted) // 10 % NUM_CLASSES] = 2.0
    obj[0, chosen, 0] = torch.tensor(rng.uniform(-2, 2, planted)).float()
    return _head_outputs(stars, cls, obj, boxes, device, height)


def _prediction(name: str, device: str) -> Job:
    model = build_model(name, device)
    if name == 'rtmdet':
        model.bbox_head.test_cfg.update(
            score_thr=0.0, nms_pre=334, max_per_img=100, min_bbox_size=-1
        )
    else:
        outputs = planted_outputs(name == 'yolox', device, getattr(model.bbox_head, 'num_rays', 24))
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
