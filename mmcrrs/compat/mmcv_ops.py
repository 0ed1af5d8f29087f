"""Lets MMDetection run on mmcv-lite, which has no compiled operators.

`import mmdet.models` loads `mmcv._ext`, though mmcrrs calls nothing in it. Where that module is
absent, a placeholder takes its name. A compiled mmcv is left alone.
"""

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import NoReturn

import numpy as np
import torch
from torch import Tensor

from ..geometry.nms import greedy_nms

FULL_MMCV = 'https://mmcv.readthedocs.io/en/latest/get_started/installation.html'


def box_nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int = 0) -> Tensor:
    """Stands in for `mmcv._ext.nms`, which the box baselines call when they validate."""
    low, high = boxes[:, :2], boxes[:, 2:] + offset
    areas = (high - low).prod(1)

    def clash(i: np.ndarray, j: np.ndarray, _same: bool) -> np.ndarray:
        sides = torch.minimum(high[i][:, None], high[j]) - torch.maximum(low[i][:, None], low[j])
        shared = sides.clamp(min=0).prod(2)
        return (shared / (areas[i][:, None] + areas[j] - shared) > iou_threshold).cpu().numpy()

    kept = greedy_nms(scores.detach().double().cpu().numpy(), clash)
    return torch.from_numpy(kept).to(boxes.device)


class _MissingOps(ModuleType):
    nms = staticmethod(box_nms)

    def __getattr__(self, name: str) -> Callable[..., NoReturn]:
        if name.startswith('__'):  # `inspect` and `pickle` probe every loaded module.
            raise AttributeError(name)

        def missing(*args: object, **kwargs: object) -> NoReturn:
            raise NotImplementedError(
                f"the operator '{name}' is compiled, and mmcv-lite does not have it. Uninstall "
                f'mmcv-lite and install mmcv 2.1.0: see {FULL_MMCV}'
            )

        return missing


def has_compiled_ops() -> bool:
    """Whether mmcv is the compiled one. Call `provide_ops` first."""
    return not isinstance(sys.modules.get('mmcv._ext'), _MissingOps)


def provide_ops() -> None:
    """Register the placeholder if it is needed."""
    if find_spec('mmcv') is None:
        raise ImportError(
            'mmcrrs needs mmcv. Run `pip install mmcv-lite==2.1.0`, which needs no compiler, or '
            f'install the compiled mmcv 2.1.0 ({FULL_MMCV}). Install only one of the two.'
        )
    if find_spec('mmcv._ext') is None:
        module = _MissingOps('mmcv._ext')
        module.__spec__ = ModuleSpec(module.__name__, None)
        sys.modules[module.__name__] = module
