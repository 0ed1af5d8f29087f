"""The switches that say which data is read: `data_root` and `data_source`."""

import copy
from collections.abc import Collection, Mapping
from typing import Any

from ..errors import InputError
from .walking import LOADERS, Node, Settings, data_settings, innermost, nested_dicts

# What belongs to the recipe, and so stays when a dataset is replaced.
_KEPT = ('pipeline', 'filter_cfg')
_SIDES = ('train', 'val', 'test')


def data_roots(cfg: Settings) -> set[str]:
    """The folders of a config's datasets."""
    return {str(node['data_root']) for node in data_settings(cfg) if node.get('data_root')}


def set_data_root(cfg: Settings, root: Any, only: Collection[str] = ()) -> None:
    """Point every dataset, or those in the folders `only`, at another folder."""
    datasets = [node for node in data_settings(cfg) if 'data_root' in node]
    if not datasets:
        raise InputError('the data root cannot be set: no dataset in the config has a data_root')
    datasets = [node for node in datasets if not only or str(node['data_root']) in only]
    old_roots = {str(dataset['data_root']).rstrip('/') for dataset in datasets}
    for dataset in datasets:
        dataset['data_root'] = str(root)
    for metric in nested_dicts([cfg.get('val_evaluator'), cfg.get('test_evaluator')]):
        for old in old_roots:  # `CocoMetric` holds a whole path of its own.
            if str(metric.get('ann_file')).startswith(f'{old}/'):
                metric['ann_file'] = str(root).rstrip('/') + metric['ann_file'][len(old) :]
                break


def redirect_data(cfg: Settings, root: Any, inherited: set[str]) -> None:
    """Apply a file's `data_root` to the datasets in the folders that it `inherited`.

    Folders that the file gives to datasets itself stay, unless nothing would use its `data_root`.
    """
    roots = data_roots(cfg)
    if roots & inherited or (roots and str(root) not in roots):
        set_data_root(cfg, root, only=roots & inherited)


def _dataset_of(cfg: Settings, loader: str) -> Node:
    dataset = innermost(cfg[loader])
    if 'pipeline' not in dataset:
        raise InputError(
            f'data_source needs {loader} to have one dataset with a pipeline, or a wrapper of one'
        )
    return dataset


def set_data_source(cfg: Settings, source: Mapping[str, Any]) -> None:
    """Give these arguments to the dataset of every loader, and keep the pipelines.

    With a `type` they replace the datasets' own. Those under `train`, `val` and `test` are for that
    loader alone, and `test` defaults to `val`. `classes` also sets the model's `num_classes`.
    """
    if not isinstance(source, Mapping):
        raise InputError(f"data_source must be a dict of a dataset's arguments, got {source!r}")
    shared = {key: value for key, value in source.items() if key not in _SIDES}
    if (classes := shared.pop('classes', None)) is not None:
        if not isinstance(classes, list | tuple):
            raise InputError(f'data_source.classes must be a list of names, got {classes!r}')
        shared['metainfo'] = dict(shared.get('metainfo', {}), classes=classes)
        for part in nested_dicts(cfg.get('model')):
            if 'num_classes' in part:
                part['num_classes'] = len(classes)
    own = {'test': source.get('val'), **source}
    for side, loader in zip(_SIDES, LOADERS, strict=True):
        if not cfg.get(loader):
            continue
        dataset = _dataset_of(cfg, loader)
        if 'type' in shared:
            for key in set(dataset).difference(_KEPT):
                del dataset[key]
            dataset.update({} if side == 'train' else dict(test_mode=True))
        for key, value in {**shared, **(own.get(side) or {})}.items():
            dataset[key] = copy.deepcopy(value)
