"""Checkpoints that load with `weights_only=True` and survive a kill at any moment."""

import copy
import os
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmdet.registry import HOOKS
from mmengine.hooks import CheckpointHook
from mmengine.runner import Runner


def to_plain(value: Any) -> Any:
    """`value` with only CPU tensors and built-in types in it."""
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, torch.Tensor):
        return value.cpu()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, OrderedDict) and hasattr(value, '_metadata'):
        state = copy.copy(value)  # A module's state, whose attribute holds the layers' versions.
        state.update(to_plain(dict(value)))
        return state
    if isinstance(value, Mapping):
        return {to_plain(key): to_plain(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(to_plain(item) for item in value)
    if isinstance(value, list | set):
        return [to_plain(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    raise TypeError(f'a checkpoint can hold tensors and plain data, got a {type(value).__name__}')


def _hold_weights_once(checkpoint: dict[str, Any]) -> None:
    """`EMAHook` adds a second set of weights. Only a resume needs it, and frozen ones are equal."""
    if 'optimizer' not in checkpoint:
        checkpoint.pop('ema_state_dict', None)
    second = checkpoint.get('ema_state_dict', {})
    for name, tensor in checkpoint['state_dict'].items():
        if f'module.{name}' in second and torch.equal(second[f'module.{name}'], tensor):
            second[f'module.{name}'] = tensor  # `torch.save` writes a shared tensor once.


def make_portable(checkpoint: dict[str, Any]) -> None:
    """Drop the log histories, which are pickled objects, convert NumPy values and leave the GPU."""
    hub = checkpoint['message_hub']
    hub['log_scalars'] = {}
    hub['resumed_keys'] = {k: v for k, v in hub['resumed_keys'].items() if k in hub['runtime_info']}
    checkpoint.update(to_plain(checkpoint))
    _hold_weights_once(checkpoint)


class _HeldRemovals:
    """A file backend that notes what it is asked to remove."""

    def __init__(self, backend: Any) -> None:
        self.backend = backend
        self.paths: list[str] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self.backend, name)

    def remove(self, path: str) -> None:
        self.paths.append(path)

    def rmtree(self, path: str) -> None:
        """Checkpoints here are files, so a folder is never one of them."""


@HOOKS.register_module()
class SafeCheckpointHook(CheckpointHook):
    """`CheckpointHook` that deletes an old file only once the new one is complete.

    It also deletes only inside its own folder. The stock hook deletes whichever path a resumed
    checkpoint names as the best, which in a copied work directory is the original's file.
    """

    best_ckpt_path: str | None
    file_backend: Any

    def before_train(self, runner: Runner) -> None:
        super().before_train(runner)
        if not any(Path(self.out_dir).glob('best_*.pth')):
            # A resume in a new folder must not keep a score that none of its files has.
            for key in [k for k in runner.message_hub.runtime_info if k.startswith('best_')]:
                runner.message_hub.pop_info(key)
        if getattr(self, 'best_ckpt_path', None):
            self.best_ckpt_path = self._own(self.best_ckpt_path)
        for key, path in getattr(self, 'best_ckpt_path_dict', {}).items():
            self.best_ckpt_path_dict[key] = path and self._own(path)

    def _own(self, path: Any) -> str:
        return os.path.join(self.out_dir, os.path.basename(path))

    @contextmanager
    def _removing_last(self) -> Iterator[None]:
        held = self.file_backend = _HeldRemovals(self.file_backend)
        try:
            yield
        finally:
            self.file_backend = held.backend
        # After a resume, a save can reuse the very name that was marked for removal.
        in_use = {self.last_ckpt, getattr(self, 'best_ckpt_path', None)}
        in_use.update(getattr(self, 'best_ckpt_path_dict', {}).values())
        for path in set(map(self._own, held.paths)) - in_use:
            Path(path).unlink(missing_ok=True)

    def _save_checkpoint(self, runner: Runner) -> None:
        with self._removing_last():
            super()._save_checkpoint(runner)

    def _save_best_checkpoint(self, runner: Runner, metrics: dict[str, float]) -> None:
        if not hasattr(self, 'file_backend'):
            return  # `Runner.val` without training, on which the stock hook raises.
        with self._removing_last():
            super()._save_best_checkpoint(runner, metrics)
