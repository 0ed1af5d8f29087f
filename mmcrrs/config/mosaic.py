"""The `mosaic` switch."""

from collections.abc import Mapping
from typing import Any

from ..errors import InputError
from .pipelines import mosaic_border
from .walking import Node, Settings

_AFFINES = ('CenteredAffine', 'RandomAffine')
# YOLOX ends on this many epochs without mosaic. A short run ends on a sixth of its epochs.
LAST_EPOCHS = 15


def _without_mosaic(dataset: Node) -> Node:
    if dataset.get('type') != 'MultiImageMixDataset':
        return dataset
    later = [
        {key: step[key] for key in step if key != 'border' or step['type'] not in _AFFINES}
        for step in dataset['pipeline']
        if step['type'] != 'Mosaic'
    ]
    if any(step['type'] == 'MixUp' for step in later):
        raise InputError('mosaic cannot be set: the training set also mixes images with MixUp')
    return dict(dataset['dataset'], pipeline=[*dataset['dataset']['pipeline'], *later])


def _with_mosaic(dataset: Node, affine: Mapping[str, Any]) -> Node:
    """The pipeline's steps up to `Resize` act on each image, and all others on the mosaic.

    Resizing first spares Mosaic its own resize, whose rounding moves pixels and not outlines. The
    affine step crops the mosaic to the input size, so it comes next.
    """
    steps = list(dataset.get('pipeline') or ())
    types = [step['type'] for step in steps]
    cut = types.index('Resize') + 1 if 'Resize' in types else len(steps)
    before, after = steps[:cut], steps[cut:]
    crop = next((step for step in after if step['type'] in _AFFINES), None)
    if crop is None:
        raise InputError('mosaic needs a training pipeline with Resize and then CenteredAffine')
    size = before[-1]['scale']
    return dict(
        type='MultiImageMixDataset',
        dataset=dict(dataset, pipeline=before),
        pipeline=[
            dict(type='Mosaic', img_scale=size),
            {**crop, 'border': mosaic_border(size), **affine},
            *(step for step in after if step is not crop),
        ],
    )


def set_mosaic(cfg: Settings, mosaic: Mapping[str, Any] | bool | None) -> None:
    """Train with mosaic, or for False and None without it.

    A dict holds the `num_last_epochs` without mosaic, and changes to the affine step.
    """
    loader, hooks = cfg['train_dataloader'], cfg['default_hooks']
    plain = _without_mosaic(loader['dataset'])
    if mosaic is None or mosaic is False:
        loader['dataset'] = plain
        hooks.pop('mosaic_off', None)
        return
    if mosaic is not True and not isinstance(mosaic, Mapping):
        raise InputError(f'mosaic must be True, False or a dict, got {mosaic!r}')
    affine = {} if mosaic is True else dict(mosaic)
    usual = min(LAST_EPOCHS, max(1, cfg['train_cfg'].get('max_epochs', 0) // 6))
    usual = (hooks.get('mosaic_off') or {}).get('num_last_epochs', usual)
    last = affine.pop('num_last_epochs', usual)
    hooks['mosaic_off'] = dict(type='MosaicOffHook', num_last_epochs=last)
    loader['dataset'] = _with_mosaic(plain, affine)


def with_mosaic(dataset: Mapping[str, Any], **affine: Any) -> Node:
    """The config that replaces a training set's in a child config, to give it mosaic."""
    return dict(_with_mosaic(_without_mosaic(dict(dataset)), affine), _delete_=True)
