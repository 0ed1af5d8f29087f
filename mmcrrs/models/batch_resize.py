"""Multi-scale training that keeps stars exact."""

import math
import random

import torch
from mmdet.registry import MODELS
from mmdet.structures import SampleList
from mmengine.logging import MessageHub
from torch import Tensor, nn
from torch.nn import functional

from ..errors import InputError, require_positive


def _scale_targets(samples: SampleList, scale: float) -> None:
    fields = [
        (holder, key)
        for sample in samples
        for holder, key in (
            (sample.gt_instances, 'stars'),
            (sample.gt_instances, 'bboxes'),
            (sample.gt_instances, 'outlines'),
            (sample.get('ignored_instances', ()), 'bboxes'),
            (sample, 'ignore_edges'),
        )
        if key in holder
    ]
    # One fused call for the whole batch, and not a kernel launch for each tensor.
    scaled = torch._foreach_mul([getattr(holder, key) for holder, key in fields], scale)
    for (holder, key), tensor in zip(fields, scaled, strict=True):
        setattr(holder, key, tensor)


@MODELS.register_module()
class IsotropicBatchResize(nn.Module):
    """Resize a training batch by one factor in x and y, with all its targets.

    It replaces `BatchSyncRandomResize`, which scales only the boxes and can change the aspect
    ratio. The factor follows from the seed and the iteration, so all ranks agree on it without a
    message, and a resumed run continues the sequence.

    Args:
        scale_range: the least and the greatest factor.
        interval: iterations between changes.
        size_divisor: the longer side becomes a multiple of this, and the other is padded to one.
        pad_value: for that padding, after normalisation.
    """

    def __init__(
        self,
        scale_range: tuple[float, float] = (0.75, 1.25),
        interval: int = 10,
        size_divisor: int = 32,
        pad_value: float = 114.0,
    ) -> None:
        super().__init__()
        if not 0 < scale_range[0] <= scale_range[1]:
            raise InputError(f'scale_range must be positive and in order, got {scale_range}')
        require_positive('interval', interval)
        self.scale_range, self.interval = scale_range, interval
        self.size_divisor, self.pad_value = size_divisor, pad_value

    def _scale(self, longer_side: int) -> float:
        hub = MessageHub.get_current_instance()
        draw = random.Random(f'{hub.get_info("seed")} {hub.get_info("iter", 0) // self.interval}')
        low, high = (max(1, round(longer_side * s / self.size_divisor)) for s in self.scale_range)
        return draw.randint(low, high) * self.size_divisor / longer_side

    def forward(self, inputs: Tensor, data_samples: SampleList) -> tuple[Tensor, SampleList]:
        scale = self._scale(max(inputs.shape[2:]))
        if scale == 1:
            return inputs, data_samples
        # With a factor and not a size, torch samples at exactly that factor on both axes.
        inputs = functional.interpolate(inputs, scale_factor=scale, mode='bilinear')
        bottom, right = (-side % self.size_divisor for side in inputs.shape[2:])
        if bottom or right:
            inputs = functional.pad(inputs, (0, right, 0, bottom), value=self.pad_value)
        _scale_targets(data_samples, scale)
        for sample in data_samples:
            shapes = {
                key: tuple(math.floor(side * scale) for side in sample.get(key))
                for key in ('img_shape', 'pad_shape', 'stars_shape')
                if key in sample
            }
            sample.set_metainfo(dict(shapes, batch_input_shape=tuple(inputs.shape[2:])))
        return inputs, data_samples
