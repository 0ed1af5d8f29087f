"""Mixed precision on any machine: MMEngine's `AmpOptimWrapper` asserts that there is a GPU."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from mmdet.registry import OPTIM_WRAPPERS
from mmengine.device import get_device
from mmengine.logging import print_log
from mmengine.optim import AmpOptimWrapper, OptimWrapper
from torch import nn


def cpu_has_bfloat16() -> bool:
    """Whether the CPU computes in bfloat16. Emulating it is slower than float32."""
    return getattr(torch.cpu, '_is_avx512_bf16_supported', lambda: False)()


class CpuAmpOptimWrapper(OptimWrapper):
    """bfloat16 has float32's range, so the loss needs no scaling."""

    @contextmanager
    def optim_context(self, model: nn.Module) -> Iterator[None]:
        with super().optim_context(model), torch.autocast('cpu', torch.bfloat16):
            yield


@OPTIM_WRAPPERS.register_module(name='AutoAmpOptimWrapper')
def auto_amp_optim_wrapper(**kwargs: Any) -> OptimWrapper:
    """float16 with loss scaling on a GPU, and bfloat16 on a CPU that has it."""
    if get_device() not in ('cpu', 'mps'):
        return AmpOptimWrapper(**kwargs)
    kwargs = {key: value for key, value in kwargs.items() if key not in ('loss_scale', 'dtype')}
    if get_device() == 'cpu' and cpu_has_bfloat16():
        print_log('Mixed precision: bfloat16 on the CPU.', 'current')
        return CpuAmpOptimWrapper(**kwargs)
    print_log('torch reports no native bfloat16 here, so training stays in float32.', 'current')
    return OptimWrapper(**kwargs)
