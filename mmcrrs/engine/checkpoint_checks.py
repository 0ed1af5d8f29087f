"""What a checkpoint must be for a run to load it, and a model for a run to save it."""

from typing import Any

import torch
from mmengine.hooks import Hook

from ..errors import InputError
from .hooks import bare_model


def check_weights(runner: Any) -> None:
    """Refuse to save a model that has diverged."""
    for name, tensor in bare_model(runner).state_dict().items():
        if not torch.isfinite(tensor).all():
            raise FloatingPointError(
                f'{name} holds NaN or infinity after iteration {runner.iter}, so no checkpoint '
                'was written. Training has diverged: lower the learning rate.'
            )


def check_resumable(filename: str, checkpoint: dict[str, Any], max_iters: int) -> None:
    """Refuse a checkpoint from which a run of this length cannot go on."""
    planned = checkpoint.get('message_hub', {}).get('runtime_info', {}).get('max_iters')
    if 'optimizer' not in checkpoint:
        raise InputError(f'{filename}: it has no optimiser state: resume from epoch_N.pth')
    if planned != max_iters:
        raise InputError(
            f'{filename}: its schedule has {planned} iterations and this run has '
            f'{max_iters}. Resume with the same epochs, data and total batch size, or '
            'start a new schedule from these weights with --cfg-options load_from=...'
        )


def _unloaded(model: torch.nn.Module, checkpoint: dict[str, Any]) -> list[str]:
    """The model's parameters that a checkpoint lacks, or has in another shape."""
    saved = checkpoint.get('state_dict', checkpoint)
    shapes = {k.removeprefix('module.'): getattr(v, 'shape', None) for k, v in saved.items()}
    own = model.state_dict(keep_vars=True).items()
    return [k for k, v in own if isinstance(v, torch.nn.Parameter) and shapes.get(k) != v.shape]


class SameModelHook(Hook):
    """A fine-tune starts from whatever fits. Only the very same model is scored as loaded."""

    priority = 'HIGHEST'

    def __init__(self) -> None:
        self._skipped: list[str] = []
        self._misfit: str | None = None

    def compare(
        self, runner: Any, filename: str, checkpoint: dict[str, Any], classes: list[str] | None
    ) -> None:
        """Note how a loaded checkpoint differs from the runner's model and these classes."""
        saved = checkpoint.get('meta', {}).get('dataset_meta', {}).get('classes')
        self._skipped, self._misfit = _unloaded(bare_model(runner), checkpoint), None
        if saved is not None and classes not in (None, list(saved)):
            self._misfit = (
                f'{filename}: it was trained on {list(saved)}, but the config has {classes}'
            )
        elif self._skipped:
            first = self._skipped[0]
            self._misfit = f"{filename}: it does not fit the config's model, first at {first}"

    def require_same(self, runner: Any) -> None:
        if self._misfit:
            raise InputError(self._misfit)

    before_val = before_test = require_same

    def before_train(self, runner: Any) -> None:
        if skipped := self._skipped:  # MMEngine prints these, but not to the log.
            runner.logger.warning(f'{len(skipped)} tensors are not loaded: {", ".join(skipped)}')
        self._skipped, self._misfit = [], None
