"""Reusing a frozen backbone's features, which on a CPU cost three times the rest of a step.

Each image keeps one augmented view for a few epochs, and then gets another. Features are found by a
digest of the very pixels that they came from, so none can outlive a change to the data or pipeline.
"""

import hashlib
import random
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from mmdet.registry import DATA_SAMPLERS, HOOKS
from mmengine.dataset import DefaultSampler
from mmengine.hooks import Hook
from mmengine.runner import Runner
from torch import Tensor

from ..datasets.mixing import MultiImageMixDataset
from ..errors import InputError, require_count, require_positive
from .hooks import bare_model


class FeatureStore:
    """Features by their image, in at most `max_bytes` of memory. What does not fit is not kept."""

    def __init__(self, max_bytes: float) -> None:
        self.max_bytes, self.size = max_bytes, 0
        self._kept: dict[Hashable, Tensor] = {}
        self._used: set[Hashable] = set()

    def __call__(self, compute: Callable[[Tensor], Tensor], images: Tensor) -> Tensor:
        pixels = images.cpu().contiguous().numpy()
        keys = [(hashlib.sha256(image.data).digest(), image.shape) for image in pixels]
        self._used.update(keys)
        found = {key: self._kept[key] for key in keys if key in self._kept}
        if new := [index for index, key in enumerate(keys) if key not in found]:
            for index, features in zip(new, compute(images[new]), strict=True):
                value = features.permute(1, 2, 0).to('cpu', torch.bfloat16).contiguous()
                if keys[index] not in found and self.size + value.nbytes <= self.max_bytes:
                    self._kept[keys[index]], self.size = value.clone(), self.size + value.nbytes
                found[keys[index]] = value
        return torch.stack([found[key] for key in keys]).permute(0, 3, 1, 2).to(images)

    def forget(self, everything: bool) -> None:
        """Drop everything, or else what has not been asked for since the last call."""
        self._kept = {} if everything else {k: v for k, v in self._kept.items() if k in self._used}
        self.size, self._used = sum(value.nbytes for value in self._kept.values()), set()


@contextmanager
def _seeded(seed: tuple[int, ...]) -> Iterator[None]:
    """Seed the two generators that transforms draw from, and put them back afterwards."""
    states = random.getstate(), np.random.get_state()
    random.seed(str(seed))
    np.random.seed(seed)
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])


class SeededViews:
    """A dataset whose items are named by a seed, the last part of which is the image's index."""

    def __init__(self, dataset: Any) -> None:
        self.dataset = dataset

    def __getattr__(self, name: str) -> Any:
        if name == 'dataset' or name.startswith('__'):  # A worker asks before it has unpickled one.
            raise AttributeError(name)
        return getattr(self.dataset, name)

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, seed: tuple[int, ...]) -> Any:
        with _seeded(seed):
            return self.dataset[seed[-1]]


@DATA_SAMPLERS.register_module()
class RepeatingSampler(DefaultSampler):
    """Gives `SeededViews` the same seeds for `epochs` epochs, each time in another order.

    A rank keeps its images for that long too, since only it has their features.
    """

    def __init__(self, dataset: Any, epochs: int, **kwargs: Any) -> None:
        super().__init__(dataset, **kwargs)
        self.epochs = epochs

    def __iter__(self) -> Iterator[tuple[int, int, int]]:
        view = self.epoch // self.epochs
        order = np.random.default_rng([self.seed, view]).permutation(len(self.dataset))
        own = np.resize(order, self.total_size)[self.rank :: self.world_size]
        own = np.random.default_rng([self.seed, view, self.epoch]).permutation(own)
        return iter([(self.seed % 2**32, view, index) for index in own.tolist()])


@HOOKS.register_module()
class FeatureReuseHook(Hook):
    """Trains on each augmented view for several epochs, and computes its frozen features once.

    Args:
        epochs: how many.
        max_gb: the most memory that each process keeps features in. Nothing goes to disk.
    """

    def __init__(self, epochs: int = 3, max_gb: float = 3.0) -> None:
        require_count('epochs', epochs)
        require_positive('max_gb', max_gb)
        self.epochs, self.store = epochs, FeatureStore(max_gb * 1e9)

    def repeating(self, loader: dict[str, Any], dataset: Any) -> dict[str, Any]:
        """The config of a training loader that repeats the views of this built dataset."""
        if isinstance(dataset, MultiImageMixDataset):
            dataset.recent = None  # A view must depend on its seed alone.
        sampler = dict(type='RepeatingSampler', epochs=self.epochs)
        return dict(loader, dataset=SeededViews(dataset), sampler=sampler, batch_sampler=None)

    def before_train(self, runner: Runner) -> None:
        backbone: Any = bare_model(runner).backbone
        if not getattr(backbone, 'is_frozen', False):
            raise InputError(
                'only a HubBackbone with no trained_blocks has features to reuse: set '
                'default_hooks.reuse to None'
            )
        backbone.reuse = self.store

    def after_train_epoch(self, runner: Runner) -> None:
        self.store.forget(everything=self.every_n_epochs(runner, self.epochs))

    def after_train(self, runner: Runner) -> None:
        self.store.forget(everything=True)
