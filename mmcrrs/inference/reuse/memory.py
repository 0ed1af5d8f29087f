"""What a DINOv2 network on a CPU keeps of one camera's views, so as to redo single patches."""

from collections.abc import Mapping, Sequence
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor

from ...detections import Detections
from ...models.backbones.hub import STRIDE
from ...models.postprocess import Decoded
from ...models.refiners import ContourRefiner
from ..quick.backbone import Task, Tokens
from ..quick.layers import DirectConv
from .maps import Change, KeptMap, takes_kept_maps
from .refining import KeptRings

# Several views' patches go through the backbone together, up to about this many.
GROUP = 512


class _View:
    """A view's tokens, and all that follows from them."""

    def __init__(self, detector: Any, tokens: Tokens) -> None:
        self.detector, self.tokens = detector, tokens
        self.in_parts = takes_kept_maps(detector)
        self._forget()

    def _forget(self) -> None:
        refiner = self.detector.bbox_head.refiner
        self.outputs: dict[DirectConv, Tensor] = {}
        reads_neck = type(refiner) is ContourRefiner and refiner.project is None
        self.rings = KeptRings(refiner) if reads_neck else None

    def decode(self, task: Task, bordered: Tensor) -> Decoded:
        """Its priors, once the backbone has done the task."""
        detector, head = self.detector, self.detector.bbox_head
        pixels = task.patches.repeat(STRIDE, 1).repeat(STRIDE, 0)
        inputs = (
            KeptMap(Change(task.patches), self.outputs, detector.backbone.feature_map(task)),
            KeptMap(Change(pixels), self.outputs, bordered),
        )
        if task.patches.all() or not self.in_parts:  # As quick as for a single image.
            self._forget()
            features = tuple(own.tensor for own in inputs)
            features = detector.neck(features) if detector.with_neck else features
            return head.decode(*head(features), features).images()[0]
        maps = detector.neck(inputs)
        outputs = [[level.tensor for level in kind] for kind in head(maps)]
        if self.rings is None:
            return head.decode(*outputs, [own.tensor for own in maps]).images()[0]
        return self.rings(maps, *head.unrefined(*outputs))


class PatchMemory:
    """A `Memory` for a detector that has a `QuickBackbone`."""

    def __init__(self, detector: Any) -> None:
        self.detector, prepare = detector, detector.data_preprocessor
        self.views: dict[int, _View] = {}
        levels = torch.arange(256.0).expand(3, 1, -1)
        if prepare._enable_normalize:
            levels = (levels - prepare.mean) / prepare.std
        self.levels = levels.permute(2, 1, 0).contiguous().numpy()

    def _bordered(self, picture: np.ndarray) -> Tensor:
        """As `StarNetwork` prepares it, within a border of zeros. A table is the quickest way."""
        prepare = self.detector.data_preprocessor
        if prepare._channel_conversion:
            picture = cv2.cvtColor(picture, cv2.COLOR_BGR2RGB)
        height, width = picture.shape[:2]
        bottom, right = (-side % prepare.pad_size_divisor for side in (height, width))
        values = np.zeros((height + bottom + 2, width + right + 2, 3), np.float32)
        values[1 + height : -1, 1:-1] = values[1:-1, 1 + width : -1] = prepare.pad_value
        values[1 : 1 + height, 1 : 1 + width] = cv2.LUT(picture, self.levels)
        return torch.from_numpy(values)

    def _task(self, number: int, bordered: Tensor, patches: np.ndarray) -> Task:
        picture = bordered[1:-1, 1:-1]
        missing = np.floor_divide(picture.shape[:2], STRIDE) - patches.shape
        patches = np.pad(patches, [(0, count) for count in missing], 'edge')
        if number not in self.views:
            tokens = self.detector.backbone.new_tokens(patches.size)
            self.views[number], patches[:] = _View(self.detector, tokens), True
        return Task(self.views[number].tokens, picture, patches)

    def _do(self, group: Sequence[tuple[_View, Task, Tensor]]) -> list[Decoded]:
        self.detector.backbone.update([task for _, task, _ in group])
        return [view.decode(task, bordered) for view, task, bordered in group]

    @torch.inference_mode()
    def candidates(
        self, pictures: Sequence[np.ndarray], patches: Mapping[int, np.ndarray], least: float
    ) -> list[Detections]:
        found: list[Decoded] = []
        group: list[tuple[_View, Task, Tensor]] = []
        for picture, (number, mask) in zip(pictures, patches.items(), strict=True):
            task = self._task(number, bordered := self._bordered(picture), mask)
            if group and sum(own.patches.sum() for _, own, _ in group) + mask.sum() > GROUP:
                found, group = found + self._do(group), []
            group.append((self.views[number], task, bordered))
        return [priors.checked().candidates(least) for priors in found + self._do(group)]
