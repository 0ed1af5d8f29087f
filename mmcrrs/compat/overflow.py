"""Dropping a training step whose forward pass overflowed float16.

Loss scaling looks only at gradients. By then the overflow is in BatchNorm's running statistics, and
from there it reaches the EMA and every checkpoint.
"""

import logging
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import torch
from mmengine.dist import all_reduce
from mmengine.hooks import Hook
from mmengine.logging import print_log
from mmengine.model import is_model_wrapper
from mmengine.optim import OptimWrapper, OptimWrapperDict
from mmengine.runner import Runner
from torch import Tensor, nn

# A run ends once it has dropped this many of so many steps.
MAX_DROPS, WINDOW = 10, 50


class _Overflow(Exception):
    """Leaves a forward pass, on every rank at the same point."""


def computes_in_float16(wrapper: OptimWrapper, model: nn.Module) -> bool:
    """Whether the wrapper runs the model's forward pass in float16."""
    if isinstance(wrapper, OptimWrapperDict):  # It has no context of its own.
        return False
    one = torch.ones(1, 1, device=next(model.parameters()).device)
    with wrapper.optim_context(model):
        return torch.mm(one, one).dtype == torch.float16


def _tensors(outputs: Any) -> Iterator[Tensor]:
    if isinstance(outputs, Tensor):
        yield outputs
    elif isinstance(outputs, list | tuple):
        for part in outputs:
            yield from _tensors(part)


def _leave_on_overflow(_head: nn.Module, _inputs: Any, outputs: Any) -> None:
    """Ranks agree before the loss: one that left alone would keep the others waiting in it."""
    total = torch.stack(
        [part.detach().sum(dtype=torch.float32) for part in _tensors(outputs)]
    ).sum()
    all_reduce(total)
    if not total.isfinite():
        raise _Overflow


def _pass_over(wrapper: OptimWrapper) -> None:
    """Count the step. If it was to end an accumulation, no rank has the others' gradients."""
    wrapper._inner_count += 1
    if wrapper.should_update():
        wrapper.zero_grad()


class _GuardedStep:
    """A `train_step` that returns no losses and changes nothing if the head's output overflows."""

    def __init__(self, step: Callable[..., dict[str, Tensor]], model: nn.Module) -> None:
        self.step, self.model = step, model
        self.dropped: deque[bool] = deque(maxlen=WINDOW)

    def __call__(self, data: Any, optim_wrapper: OptimWrapper) -> dict[str, Tensor]:
        before = [buffer.clone() for buffer in self.model.buffers()]
        try:
            with self.model.get_submodule('bbox_head').register_forward_hook(_leave_on_overflow):
                losses = self.step(data, optim_wrapper)
        except _Overflow:
            for buffer, saved in zip(self.model.buffers(), before, strict=True):
                buffer.copy_(saved)
            _pass_over(optim_wrapper)
            self._note_drop(optim_wrapper.inner_count)
            return {}
        self.dropped.append(False)
        return losses

    def _note_drop(self, iteration: int) -> None:
        self.dropped.append(True)
        if sum(self.dropped) >= MAX_DROPS:
            raise FloatingPointError(
                f"the network's float16 output held NaN or infinity in {MAX_DROPS} of the "
                f'{len(self.dropped)} steps up to iteration {iteration}. Turn off mixed precision, '
                'or lower the learning rate.'
            ) from None
        message = f'float16 overflowed at iteration {iteration}, so that step is dropped.'
        print_log(message, 'current', logging.WARNING)


class OverflowHook(Hook):
    """Guards the steps of a one-stage detector that trains in float16."""

    def before_train(self, runner: Runner) -> None:
        model = runner.model.module if is_model_wrapper(runner.model) else runner.model
        if hasattr(model, 'bbox_head') and computes_in_float16(runner.optim_wrapper, runner.model):
            runner.model.train_step = _GuardedStep(runner.model.train_step, model)

    def after_train(self, runner: Runner) -> None:
        if isinstance(runner.model.train_step, _GuardedStep):
            del runner.model.train_step
