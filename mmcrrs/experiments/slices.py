"""Two disjoint slices of a training set: one to train on, and one to score on."""

import copy

import numpy as np
from mmdet.registry import DATASETS

from ..datasets.woodscape import BLOCK
from ..errors import InputError
from .config_files import Settings


def split_positions(
    count: int, train: int | None, held_out: int | None, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Sorted positions below `count` for the two slices; by default a fifth and a tenth of them.

    Whole runs of neighbours are drawn, since neighbouring images can show one scene.
    """
    train = max(1, count // 5) if train is None else train
    held_out = max(1, count // 10) if held_out is None else held_out
    if min(train, held_out) < 1 or train + held_out > count:
        raise InputError(
            f'the training set has {count} images, which cannot give slices of {train} to train '
            f'on and {held_out} to score on'
        )
    size = min(BLOCK, max(1, held_out // 4))
    ranks = np.random.RandomState(seed).permutation(count // size + 1)
    order = np.argsort(ranks[np.arange(count) // size], kind='stable')
    return np.sort(order[-train:]), np.sort(order[:held_out])


def _innermost(dataset: Settings) -> Settings:
    if 'datasets' in dataset:
        raise InputError(f'a {dataset["type"]} cannot be sliced: search on one of its datasets')
    return _innermost(dataset['dataset']) if 'dataset' in dataset else dataset


def _usable_indices(dataset: Settings) -> np.ndarray:
    whole = np.arange(len(DATASETS.build({**dataset, 'indices': None, 'pipeline': []})))
    chosen = dataset.get('indices')
    if isinstance(chosen, int):
        return whole[:chosen] if chosen >= 0 else whole[chosen:]
    return whole if chosen is None else np.unique(whole[list(chosen)])


def on_training_slices(
    settings: Settings, train: int | None = None, held_out: int | None = None, seed: int = 0
) -> Settings:
    """Settings that train on one slice of the training set and validate on another."""
    settings = copy.deepcopy(settings)
    dataset = _innermost(settings['train_dataloader']['dataset'])
    indices = _usable_indices(dataset)
    slices = [indices[p].tolist() for p in split_positions(len(indices), train, held_out, seed)]
    dataset['indices'] = slices[0]
    # Not in `test_mode`: that turns `filter_cfg` off, and the indices would mean other images.
    pipeline = _innermost(settings['val_dataloader']['dataset'])['pipeline']
    settings['val_dataloader']['dataset'] = dict(dataset, indices=slices[1], pipeline=pipeline)
    settings['val_evaluator'] = dict(type='PolygonMetric')
    settings.update(test_dataloader=None, test_evaluator=None, test_cfg=None)
    return settings
