"""Training hooks."""

from collections.abc import Sequence
from typing import Any

from mmdet.models import SingleStageDetector
from mmdet.registry import HOOKS
from mmengine.dist import all_gather_object
from mmengine.hooks import Hook
from mmengine.model import is_model_wrapper
from mmengine.runner import Runner
from torch import Tensor, nn

from ..errors import InputError, require_count
from ..models.interfaces import WeighsTerms
from .dwa import DynamicWeightAverage


def bare_model(runner: Runner) -> nn.Module:
    """The runner's model without its distributed wrapper."""
    return runner.model.module if is_model_wrapper(runner.model) else runner.model


def head_of(runner: Runner) -> nn.Module | None:
    """The head of the runner's model, if that is a one-stage detector."""
    model = bare_model(runner)
    return model.bbox_head if isinstance(model, SingleStageDetector) else None


@HOOKS.register_module()
class DWAHook(Hook):
    """Reweights the head's loss terms by Dynamic Weight Average.

    The weights go to the log, and with the losses to the visualiser as `dwa/weight/<term>` and
    `dwa/loss/<term>`. The history is saved in checkpoints and restored by a resume only.

    Args:
        temperature: see `DynamicWeightAverage`, also for `ratio` and `max_ratio`.
        interval: epochs between updates, or iterations if `by_epoch` is false.
    """

    def __init__(
        self,
        temperature: float = 20.0,
        ratio: str = 'mean',
        interval: int = 1,
        by_epoch: bool = True,
        max_ratio: float | None = None,
    ) -> None:
        require_count('interval', interval)
        self.dwa = DynamicWeightAverage(temperature, ratio, max_ratio)
        self.interval, self.by_epoch = interval, by_epoch
        # For each term, the sum and the number of this rank's values since the last update.
        self.window: dict[str, tuple[float, int]] = {}

    def _head(self, runner: Runner) -> WeighsTerms:
        head = head_of(runner)
        if not isinstance(head, WeighsTerms):
            raise InputError(
                f'DWAHook cannot weight {type(head).__name__}: set default_hooks.dwa to None'
            )
        return head

    def before_train(self, runner: Runner) -> None:
        self._head(runner).term_weights = self.dwa.weights

    def _record(self, names: list[str], values: Tensor) -> None:
        for name, value in zip(names, values.tolist(), strict=True):
            total, count = self.window.get(name, (0.0, 0))
            self.window[name] = total + value, count + 1

    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        if outputs != {}:  # A step that was dropped for an overflow has no losses.
            self._record(*self._head(runner).last_terms)
        if not self.by_epoch and self.every_n_train_iters(runner, self.interval):
            # Updates can be as frequent as iterations, which would flood the text log.
            self._update(
                runner, runner.iter + 1, batch_idx + self.interval >= len(runner.train_dataloader)
            )

    def after_train_epoch(self, runner: Runner) -> None:
        if self.by_epoch and self.every_n_epochs(runner, self.interval):
            self._update(runner, runner.epoch + 1, True)

    def _update(self, runner: Runner, step: int, announce: bool) -> None:
        windows, self.window = all_gather_object(self.window), {}
        if not windows[0]:  # Every step since the last update was dropped.
            return
        losses = {
            name: sum(window[name][0] for window in windows) / sum(w[name][1] for w in windows)
            for name in windows[0]
        }
        weights = self._head(runner).term_weights = self.dwa.update(losses)
        scalars = {f'dwa/loss/{name}': loss for name, loss in losses.items()}
        scalars.update({f'dwa/weight/{name}': weight for name, weight in weights.items()})
        runner.visualizer.add_scalars(scalars, step=step, file_path='dwa.json')
        if announce:
            runner.logger.info(
                'DWA weights: ' + ' '.join(f'{n}={w:.4f}' for n, w in weights.items()),
                extra=dict(routine=True),
            )

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict[str, Any]) -> None:
        # Only rank 0 gets here, so nothing may be reduced.
        checkpoint['dwa'] = dict(
            history=self.dwa.history, weights=self.dwa.weights, window=self.window
        )

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict[str, Any]) -> None:
        if runner._resume and 'dwa' in checkpoint:
            state = checkpoint['dwa']
            self.dwa.history, self.dwa.weights = state['history'], state['weights']
            self.window = state['window']


@HOOKS.register_module()
class MosaicOffHook(Hook):
    """Train without the mixing transforms for the last epochs.

    Unlike `YOLOXModeSwitchHook`, it switches on the stated epoch and not one before, adds no L1
    loss, and does nothing to a dataset that mixes no images.

    Args:
        num_last_epochs: how many. `--max-epochs` rescales it.
        skip_type_keys: the transforms to skip, by their `type` in the config.
    """

    def __init__(
        self,
        num_last_epochs: int = 15,
        skip_type_keys: Sequence[str] = ('Mosaic', 'MixUp', 'RandomAffine', 'CenteredAffine'),
    ) -> None:
        self.num_last_epochs, self.skip_type_keys = num_last_epochs, skip_type_keys
        self._done = False

    def before_train_epoch(self, runner: Runner) -> None:
        loader = runner.train_dataloader
        due = runner.epoch >= runner.max_epochs - self.num_last_epochs
        if due and not self._done and hasattr(loader.dataset, 'update_skip_type_keys'):
            runner.logger.info('Mosaic is off from this epoch on.')
            loader.dataset.update_skip_type_keys(self.skip_type_keys)
            loader._iterator = None  # Persistent workers hold the old dataset, so end them.
            self._done = True
