"""A tiny model whose detections are many and depend on the image, and ways to compare them."""

import copy
import json
import re
from functools import cache

import numpy as np
import support
import torch
from mmdet.registry import MODELS
from mmengine.registry import init_default_scope

from mmcrrs.checkpoints.format import inference_settings
from mmcrrs.datasets import WoodScapeDataset
from mmcrrs.inference.settings import Settings
from mmcrrs.inference.sources import list_images
from mmcrrs.pixels import read_image

CLASSES = list(WoodScapeDataset.METAINFO['classes'])
NORMALISED = {
    'model.data_preprocessor.mean': [120.0, 110.0, 100.0],
    'model.data_preprocessor.std': [58.0, 57.0, 56.0],
    'model.data_preprocessor.bgr_to_rgb': True,
    'model.data_preprocessor.pad_value': 0,
}


def make_checkpoint(cfg, scenes, path, classes=CLASSES):
    """Random weights with settled batch norms. A barely trained model finds almost nothing."""
    torch.manual_seed(0)
    init_default_scope('mmdet')
    meta = dict(dataset_meta=dict(classes=classes), mmcrrs=inference_settings(cfg))
    model, settings = MODELS.build(copy.deepcopy(cfg.model)), Settings.from_meta(meta)
    images = [settings.frame(read_image(p))[0] for p in list_images(scenes / 'rgb_images')[:4]]
    inputs = list(torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2))
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
            # Near-linear activations, so that other images do not blow up layer by layer.
            module.weight.data.fill_(0.1)
            module.bias.data.fill_(1.0)
    with torch.no_grad():
        inputs = model.data_preprocessor(dict(inputs=inputs))['inputs']
        head, outputs = model.bbox_head, model(inputs)
        predictors = head.multi_level_conv_cls, head.multi_level_conv_reg, head.multi_level_conv_obj
        for convs, maps, mean, spread in zip(
            predictors, outputs, (-1, 0, 0), (1, 0.2, 1), strict=True
        ):
            for conv, level in zip(convs, maps, strict=True):
                gain = spread / level.std((0, 2, 3))
                conv.weight *= gain[:, None, None, None]
                conv.bias.copy_((conv.bias - level.mean((0, 2, 3))) * gain + mean)
        if head.refiner is not None:
            head.refiner.correct.weight.normal_(std=0.1)
    torch.save(dict(meta=meta, state_dict=model.state_dict()), path)
    return path


@cache
def lively_model(scenes):
    """The files of a config and of its checkpoint, made once. Do not change them."""
    folder = scenes.parent / 'lively'
    folder.mkdir()
    options = {
        **NORMALISED,
        'model.test_cfg.max_per_img': 30,
        'test_dataloader.dataset.split': 'all',
    }
    cfg = support.tiny_config(scenes, folder, options=options)
    cfg.dump(folder / 'config.py')
    return folder / 'config.py', make_checkpoint(cfg, scenes, folder / 'model.pth')


def saved_detections(path):
    """The polygons, scores and labels of each file name in a predictions file."""
    content = json.loads(path.read_text())
    found = {}
    for image in content['images']:
        own = [a for a in content['annotations'] if a['image_id'] == image['id']]
        found[image['file_name']] = dict(
            polygons=[np.reshape(a['segmentation'], (-1, 2)) for a in own],
            scores=[a['score'] for a in own],
            labels=[a['category_id'] - 1 for a in own],
        )
    return found


def assert_same_detections(a, b, tolerance=0.1):
    """Both hold the same detections, and some. Near-equal scores may change places."""
    ours, theirs = (np.array([np.asarray(p) for p in d['polygons']]) for d in (a, b))
    assert len(ours) == len(theirs) > 0
    distances = np.linalg.norm(ours[:, None] - theirs, axis=-1).max(-1)
    partner = distances.argmin(1)
    assert len(set(partner)) == len(ours)
    assert distances.min(1).max() < tolerance
    assert np.array_equal(a['labels'], np.asarray(b['labels'])[partner])
    np.testing.assert_allclose(a['scores'], np.asarray(b['scores'])[partner], atol=1e-4)


def doc_example(page, phrase):
    """The one Python block of a page in docs/ that holds the phrase."""
    text = (support.ROOT / 'docs' / page).read_text(encoding='utf-8')
    (block,) = (b for b in re.findall(r'```python\n(.*?)```', text, re.DOTALL) if phrase in b)
    return block
