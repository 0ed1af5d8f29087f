"""Making MMDetection's `get_flops` count a head's refiner, which only prediction runs."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from mmdet.models import SingleStageDetector
from torch import Tensor

from .patching import swapped

# A refiner's work grows with the number of candidates, which an untrained model does not show.
SHAPES = 100


@contextmanager
def counting_refiners() -> Iterator[None]:
    """Inside this, a detector's plain forward pass also refines `SHAPES` stars."""
    stock = SingleStageDetector._forward

    def forward(detector: Any, inputs: Tensor, *args: Any) -> Any:
        if (refiner := getattr(head := detector.bbox_head, 'refiner', None)) is None:
            return stock(detector, inputs, *args)
        outputs = head(features := detector.extract_feat(inputs))
        priors = sum(int(level.shape[2] * level.shape[3]) for level in outputs[0])
        count = min(SHAPES, getattr(refiner, 'top_k', None) or SHAPES, priors)
        print(f'The count includes the refiner, for {count} candidates.')
        scores = (torch.arange(priors, device=inputs.device) < count).float()[None]
        return outputs, refiner(features, inputs.new_ones(1, priors, 2 + head.num_rays), scores)

    with swapped(SingleStageDetector, '_forward', forward):
        yield
