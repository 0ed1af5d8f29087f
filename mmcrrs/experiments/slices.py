"""Two disjoint slices of a training set: one to train on, and one to score on."""

import copy
from pathlib import Path

import numpy as np
from mmdet.registry import DATASETS

from ..config.walking import Settings, innermost
from ..datasets.grouping import Album, Picture, find_groups
from ..errors import InputError

MAX_RUN = 40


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
    size = min(MAX_RUN, max(1, held_out // 4))
    ranks = np.random.RandomState(seed).permutation(count // size + 1)
    order = np.argsort(ranks[np.arange(count) // size], kind='stable')
    return np.sort(order[-train:]), np.sort(order[:held_out])


def _sliceable(dataset: Settings) -> Settings:
    dataset = innermost(dataset)
    if 'datasets' in dataset:
        raise InputError(f'a {dataset["type"]} cannot be sliced: search on one of its datasets')
    return dataset


def _usable_pictures(settings: Settings) -> dict[int, Picture]:
    """The training images, by their index in the whole dataset."""
    dataset = DATASETS.build({**settings, 'indices': None, 'pipeline': []})
    usable, chosen = np.arange(len(dataset)), settings.get('indices')
    if isinstance(chosen, int):
        usable = usable[:chosen] if chosen >= 0 else usable[chosen:]
    elif chosen is not None:
        usable = np.unique(usable[list(chosen)])
    paths = {index: dataset.get_data_info(index)['img_path'] for index in usable.tolist()}
    return {index: Picture(path, Path(path)) for index, path in paths.items()}


def _kinds(pictures: list[Picture]) -> np.ndarray:
    """A label that a clip's frames share. In a clip that is much of the set, only copies do."""
    album = Album(pictures)
    labels = album.copies.labels.copy()
    for members in find_groups(album):
        if len(members) <= len(pictures) / 3:
            labels[members] = labels[members[0]]
    return labels[np.argsort(album.order)]


def on_training_slices(
    settings: Settings, train: int | None = None, held_out: int | None = None, seed: int = 0
) -> Settings:
    """Settings that train on one slice of the training set and validate on another."""
    settings = copy.deepcopy(settings)
    dataset = _sliceable(settings['train_dataloader']['dataset'])
    pictures = _usable_pictures(dataset)
    indices, kinds = np.array(list(pictures)), _kinds([*pictures.values()])
    trained, held = split_positions(len(indices), train, held_out, seed)
    trained = trained[~np.isin(kinds[trained], kinds[held])]  # They would leak.
    if not len(trained):
        raise InputError('every image of the training slice is a copy of one to be scored')
    slices = [indices[trained].tolist(), indices[held].tolist()]
    dataset['indices'] = slices[0]
    # Not in `test_mode`: that turns `filter_cfg` off, and the indices would mean other images.
    pipeline = _sliceable(settings['val_dataloader']['dataset'])['pipeline']
    settings['val_dataloader']['dataset'] = dict(dataset, indices=slices[1], pipeline=pipeline)
    settings['val_evaluator'] = dict(type='PolygonMetric')
    settings.update(test_dataloader=None, test_evaluator=None, test_cfg=None)
    return settings
