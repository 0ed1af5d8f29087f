"""The `mosaic` switch."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..errors import InputError
from .pipelines import mosaic_border
from .walking import Node, Settings, nested_dicts

_AFFINES = ('CenteredAffine', 'RandomAffine')
# YOLOX ends on this many epochs without mosaic. A short run ends on a sixth of its epochs.
LAST_EPOCHS = 15


def _types(steps: Sequence[Node]) -> list[str]:
    return [step['type'] for step in steps]


def _without_mosaic(dataset: Node) -> Node:
    if dataset.get('type') != 'MultiImageMixDataset':
        return dataset
    later = [
        {key: step[key] for key in step if key != 'border' or step['type'] not in _AFFINES}
        for step in dataset['pipeline']
        if step['type'] != 'Mosaic'
    ]
    if 'MixUp' in _types(later):  # It needs the wrapper too.
        return dict(dataset, pipeline=later)
    return dict(dataset['dataset'], pipeline=[*dataset['dataset']['pipeline'], *later])


def _with_mosaic(dataset: Node, affine: Mapping[str, Any]) -> Node:
    """The pipeline's steps up to `Resize` act on each image, and all others on the mosaic.

    Resizing first spares Mosaic its own resize, whose rounding moves pixels and not outlines. The
    affine step crops the mosaic to the input size, so it comes next.
    """
    if dataset.get('type') == 'MultiImageMixDataset':
        inner, steps = dataset['dataset'], [*dataset['dataset']['pipeline'], *dataset['pipeline']]
    else:
        inner, steps = dataset, list(dataset.get('pipeline') or ())
    cut = _types(steps).index('Resize') + 1 if 'Resize' in _types(steps) else len(steps)
    before, after = steps[:cut], steps[cut:]
    crop = next((step for step in after if step['type'] in _AFFINES), None)
    if crop is None:
        raise InputError('mosaic needs a training pipeline with Resize and then CenteredAffine')
    mosaic = next((step for step in after if step['type'] == 'Mosaic'), dict(type='Mosaic'))
    size = before[-1]['scale']
    return dict(
        type='MultiImageMixDataset',
        dataset=dict(inner, pipeline=before),
        pipeline=[
            dict(mosaic, img_scale=size),
            {**crop, 'border': mosaic_border(size), **affine},
            *(step for step in after if step is not crop and step is not mosaic),
        ],
    )


def refit_mosaic(cfg: Settings) -> None:
    """Make any mosaic follow its pipeline's `Resize` and affine step, after a change to those."""
    dataset = (cfg.get('train_dataloader') or {}).get('dataset', {})
    if 'Mosaic' in _types(dataset.get('pipeline') or ()):
        cfg['train_dataloader']['dataset'] = _with_mosaic(dataset, {})


def set_mosaic(cfg: Settings, mosaic: Mapping[str, Any] | bool | None) -> None:
    """Train with mosaic, or for False and None without it.

    A dict holds the `num_last_epochs` without mosaic, and changes to the affine step.
    """
    loader, hooks = cfg['train_dataloader'], cfg.setdefault('default_hooks', {})
    if any(node.get('type') == 'CachedMosaic' for node in nested_dicts(loader)):
        raise InputError('mosaic cannot be set: the pipeline has a CachedMosaic of its own')
    if mosaic is None or mosaic is False:
        loader['dataset'] = _without_mosaic(loader['dataset'])
        hooks.pop('mosaic_off', None)
        return
    if mosaic is not True and not isinstance(mosaic, Mapping):
        raise InputError(f'mosaic must be True, False or a dict, got {mosaic!r}')
    affine = {} if mosaic is True else dict(mosaic)
    usual = min(LAST_EPOCHS, max(1, cfg['train_cfg'].get('max_epochs', 0) // 6))
    usual = (hooks.get('mosaic_off') or {}).get('num_last_epochs', usual)
    last = affine.pop('num_last_epochs', usual)
    hooks['mosaic_off'] = dict(type='MosaicOffHook', num_last_epochs=last)
    loader['dataset'] = _with_mosaic(loader['dataset'], affine)
