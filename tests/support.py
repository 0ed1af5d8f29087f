"""Helpers that several test modules use. Those that need torch import it themselves."""

import importlib.util
import json
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
import pytest
import shapely

from mmcrrs.errors import InputError

ROOT = Path(__file__).resolve().parents[1]
CONFIGS = ROOT / 'configs'

# Dotted options that shrink any of the YOLOX configs to a model that trains in a second.
TINY = {
    'model.backbone.widen_factor': 0.125,
    'model.neck.in_channels': [32, 64, 128],
    'model.neck.out_channels': 16,
    'model.bbox_head.in_channels': 16,
    'model.bbox_head.feat_channels': 16,
    'model.bbox_head.stacked_convs': 1,
    'img_scale': (128, 96),
    'train_dataloader.batch_size': 4,
    'train_dataloader.num_workers': 0,
    'val_dataloader.num_workers': 0,
    'test_dataloader.num_workers': 0,
    'optim_wrapper.type': 'OptimWrapper',
    'randomness.seed': 0,
}


def tiny_config(data_root, work_dir, name='demo.py', options=None, max_epochs=1):
    from mmcrrs.apis import load_config

    options = {**TINY, **(options or {})}
    return load_config(
        CONFIGS / name, options, work_dir=work_dir, data_root=data_root, max_epochs=max_epochs
    )


def tool(name):
    """A script in tools/ as a module, to call its `main(argv)` in this process."""
    spec = importlib.util.spec_from_file_location(f'tool_{name}', ROOT / 'tools' / f'{name}.py')
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@contextmanager
def needing_the_hub():
    """Skip the test if Hugging Face cannot be reached. Any other error fails it."""
    from huggingface_hub.errors import LocalEntryNotFoundError

    try:
        yield
    except InputError as error:
        cause = error
        while isinstance(cause, InputError):
            cause = cause.__cause__
        if isinstance(cause, LocalEntryNotFoundError):
            pytest.skip('Hugging Face cannot be reached')
        raise


def photo(seed, size=(64, 48)):
    """Smooth blotches of colour, of this width and height. Each seed gives another picture."""
    rng = np.random.default_rng(list(str(seed).encode()))
    return cv2.resize(rng.integers(0, 256, (6, 8, 3), np.uint8), size)


def random_stars(rng, count, num_rays=24, spread=20.0):
    """Spiky stars that mostly overlap one another."""
    centres = 100 + rng.uniform(-spread, spread, (count, 2))
    return np.hstack([centres, rng.uniform(10, 50, (count, num_rays))])


def shapely_iou(a, b):
    return shapely.area(shapely.intersection(a, b)) / shapely.area(shapely.union(a, b))


def write_coco(root, annotations, size=(100, 80), image=None, categories=None, **changes):
    """Write a COCO file of one image, and return the arguments of a dataset that reads it."""
    categories = categories or [dict(id=1, name='thing')]
    cv2.imwrite(
        str(root / 'a.png'), np.zeros((*size[::-1], 3), np.uint8) if image is None else image
    )
    content = dict(
        images=[dict(id=0, file_name='a.png', width=size[0], height=size[1])],
        categories=categories,
        annotations=[dict(id=i, image_id=0, category_id=1) | a for i, a in enumerate(annotations)],
    )
    (root / 'coco.json').write_text(json.dumps(content | changes))
    return dict(
        data_root=str(root),
        ann_file='coco.json',
        data_prefix=dict(img=''),
        metainfo=dict(classes=[category['name'] for category in categories]),
    )


def box_ring(x1, y1, x2, y2):
    return [[x1, y1], [x2, y1], [x2, y2], [x1, y2]]


def matched(stars, image, rings):
    """Predictions, targets and an assignment that gives the first stars (B, P, ...) a ring each."""
    import torch

    from mmcrrs.geometry import polygon_boxes
    from mmcrrs.models.assigner import Assignment
    from mmcrrs.models.targets import Predictions, Targets

    own, logits = torch.arange(len(rings)), torch.zeros(stars.shape[:2])
    targets = Targets(None, polygon_boxes(rings), own * 0, image, logits.bool(), rings)
    return (
        Predictions(stars, logits[..., None], logits, []),
        targets,
        Assignment(own, own, own * 0.0),
    )


def instances_of(stars, labels=None):
    """`gt_instances` as the training pipeline packs them."""
    import torch
    from mmengine.structures import InstanceData

    from mmcrrs.geometry import polygon_boxes, star_to_polygon

    stars = torch.tensor(np.array(stars)).float()
    labels = torch.tensor(np.zeros(len(stars)) if labels is None else np.array(labels)).long()
    return InstanceData(stars=stars, bboxes=polygon_boxes(star_to_polygon(stars)), labels=labels)


def tiny_backbone(folder):
    """A DINOv2 of 3 blocks of width 32, with random weights, saved as the hub has them."""
    import torch
    import transformers

    torch.manual_seed(0)
    shape = dict(hidden_size=32, num_hidden_layers=3, num_attention_heads=2, patch_size=14)
    transformers.Dinov2Model(transformers.Dinov2Config(**shape)).save_pretrained(folder)
    return folder


def dino_config(scenes, work_dir, backbone, options=None, max_epochs=1):
    """The DINOv2 recipe for a CPU on synthetic scenes, with a `tiny_backbone`."""
    from mmcrrs.apis import load_config

    sides = dict(train=dict(split='train', indices=8), val=dict(split='val'))
    options = {
        'data_source': dict(type='WoodScapeDataset', data_root=str(scenes), val_ratio=0.2, **sides),
        'img_scale': (128, 96),
        'pipeline_steps.ObjectCrop.crop_size': (64, 64),
        'train_dataloader.batch_size': 4,
        'default_hooks.reuse.epochs': 3,
        'model.backbone': dict(name=str(backbone), out_blocks=(2, 3)),
        'model.neck.in_channels': 64,
        'model.bbox_head.num_classes': 8,
        **(options or {}),
    }
    return load_config('dinov2_s_crrs_cpu.py', options, work_dir=work_dir, max_epochs=max_epochs)


def ellipses(count, least, spread):
    """Feature maps of random ellipses, a round star on each, and their true rings."""
    import torch

    axes = least + spread * torch.rand(count, 2, 1, 1)
    y, x = (torch.tensor(np.indices((16, 16))) + 0.5) * 8 - 64
    inside = (4 - 4 * torch.hypot(x / axes[:, 0], y / axes[:, 1])).sigmoid()
    angles = torch.arange(24) * torch.pi / 12
    rings = 64 + torch.stack([angles.cos(), angles.sin()], 1) * axes[:, None, :, 0, 0]
    return inside[:, None], torch.tensor([[64.0, 64] + [30] * 24] * count), rings
