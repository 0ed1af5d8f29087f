"""The loops that train, validate and test."""

import time
from itertools import groupby
from typing import Any

import torch
from mmdet.registry import LOOPS
from mmengine.dist import broadcast_object_list
from mmengine.runner import EpochBasedTrainLoop, TestLoop, ValLoop

from ..errors import require_positive

# Until it has been timed, validating on an image is taken to cost this share of training on one.
FIRST_GUESS = 0.5
# With time for fewer validations an epoch than this, by that guess, they start a third of the way.
PLENTY = 4


def validation_is_due(since: int, left: int, affordable: float) -> bool:
    """Spread the validations that there is time for evenly, with one after the last epoch.

    Args:
        since: the epochs since the last one.
        left: the epochs still to train.
    """
    return left == 0 or (affordable >= 2 and since * int(affordable) >= since + left)


@LOOPS.register_module()
class TimedTrainLoop(EpochBasedTrainLoop):
    """Validates as often as it can in a share of the run's time, and always after the last epoch.

    In one process, when it validates has no effect on the weights.

    Args:
        val_interval: validate after this many epochs instead, whatever that costs.
        val_share: the share.
    """

    def __init__(
        self, *args: Any, val_interval: int | None = None, val_share: float = 0.1, **kwargs: Any
    ) -> None:
        super().__init__(*args, val_interval=val_interval or 1, **kwargs)
        require_positive('val_share', val_share)
        self.val_share = val_share
        self._timed = val_interval is None and not kwargs.get('dynamic_intervals')
        self._epochs: list[float] = []
        self._validations: list[float] = []
        self._since = 0

    def _affordable(self) -> float:
        """How many more validations fit in this process's part of the run."""
        quickest = min(self._epochs)  # The first also compiles kernels.
        training = sum(self._epochs) + quickest * (self.max_epochs - self.epoch)
        images = len(self.runner.val_dataloader.dataset) / len(self.dataloader.dataset)
        cost = self._validations[-1] if self._validations else FIRST_GUESS * images * quickest
        # Hooks that save the best checkpoint run inside a validation, and so are counted.
        return (self.val_share * training - sum(self._validations)) / cost

    def _is_due(self) -> bool:
        left = self.max_epochs - self.epoch
        if not self._timed:
            self._decide_current_val_interval()
            return left == 0 or self.epoch % self.val_interval == 0
        since, affordable = self._since, self._affordable()
        if not self._validations and affordable < PLENTY * self.max_epochs:
            # An early model is never the best, and its many weak guesses are slow to score.
            since = self.max_epochs if 3 * self.epoch >= self.max_epochs else 0
        due = [validation_is_due(since, left, affordable)]
        broadcast_object_list(due)  # Each rank has a clock of its own.
        return due[0]

    def run(self) -> torch.nn.Module:
        self.runner.call_hook('before_train')
        while self.epoch < self.max_epochs and not self.stop_training:
            start = time.perf_counter()
            self.run_epoch()
            self._epochs.append(time.perf_counter() - start)
            self._since += 1
            if self.runner.val_loop is not None and self.epoch >= self.val_begin and self._is_due():
                start = time.perf_counter()
                with torch.random.fork_rng(devices=[]):  # A loader draws a seed as it starts.
                    self.runner.val_loop.run()
                self._validations.append(time.perf_counter() - start)
                self._since = 0
        self.runner.call_hook('after_train')
        return self.runner.model


class _OneShapeAtATime:
    """No image's result depends on the others in its batch.

    The data preprocessor would pad a batch to its largest image, which moves the polygons.
    """

    def run_iter(self, idx: int, data_batch: dict[str, Any]) -> None:
        shapes = [getattr(image, 'shape', None) for image in data_batch['inputs']]
        if None in shapes:  # Test-time augmentation gives a list for each view.
            return super().run_iter(idx, data_batch)  # type: ignore[misc]
        for _, run in groupby(range(len(shapes)), shapes.__getitem__):
            indices = list(run)
            part = {key: items[indices[0] : indices[-1] + 1] for key, items in data_batch.items()}
            super().run_iter(idx, part)  # type: ignore[misc]


@LOOPS.register_module()
class UnpaddedValLoop(_OneShapeAtATime, ValLoop):
    """What `PolygonRunner` builds for a config's `ValLoop`."""


@LOOPS.register_module()
class UnpaddedTestLoop(_OneShapeAtATime, TestLoop):
    """What `PolygonRunner` builds for a config's `TestLoop`."""
