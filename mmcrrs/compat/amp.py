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

from .patching import swapped


def cpu_has_bfloat16() -> bool:
    """Whether the CPU computes in bfloat16. Emulating it is slower than float32."""
    return getattr(torch.cpu, '_is_avx512_bf16_supported', lambda: False)()


def gpu_has_bfloat16() -> bool:
    """Whether the GPU computes in bfloat16. `is_bf16_supported` also counts emulating it."""
    return get_device() == 'cuda' and torch.cuda.get_device_capability()[0] >= 8


@contextmanager
def without_tf32() -> Iterator[None]:
    """Make float32 mean that on CUDA. From Ampere on, cuDNN by default rounds it to 10 bits."""
    cudnn, matmul = torch.backends.cudnn, torch.backends.cuda.matmul
    # From torch 2.9 on, reading the old setting raises if a program has used the new one.
    convolutions, name, value = (
        (cudnn.conv, 'fp32_precision', 'ieee')
        if hasattr(cudnn, 'conv')
        else (cudnn, 'allow_tf32', False)
    )
    with swapped(convolutions, name, value), swapped(matmul, name, value):
        yield


class Bfloat16OptimWrapper(OptimWrapper):
    """bfloat16 has float32's range, so the loss needs no scaling."""

    @contextmanager
    def optim_context(self, model: nn.Module) -> Iterator[None]:
        with super().optim_context(model), torch.autocast(get_device(), torch.bfloat16):
            yield


@OPTIM_WRAPPERS.register_module(name='AutoAmpOptimWrapper')
def auto_amp_optim_wrapper(
    dtype: str | torch.dtype | None = None, loss_scale: Any = 'dynamic', **kwargs: Any
) -> OptimWrapper:
    """bfloat16 where it is native. Elsewhere, float16 with loss scaling on a GPU, or float32.

    `dtype` overrides the choice on a GPU. It and `loss_scale` are as for `AmpOptimWrapper`.
    """
    device = get_device()
    if (device == 'cpu' and cpu_has_bfloat16()) or (dtype is None and gpu_has_bfloat16()):
        print_log(f'Mixed precision: bfloat16 on {device}.', 'current')
        return Bfloat16OptimWrapper(**kwargs)
    if device in ('cpu', 'mps'):
        print_log('torch reports no native bfloat16 here, so training stays in float32.', 'current')
        return OptimWrapper(**kwargs)
    print_log(f'Mixed precision: {dtype or "float16"} with loss scaling.', 'current')
    return AmpOptimWrapper(dtype=dtype, loss_scale=loss_scale, **kwargs)
