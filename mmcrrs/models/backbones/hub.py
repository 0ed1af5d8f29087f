"""A pretrained vision transformer from Hugging Face."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from mmdet.registry import MODELS
from mmengine.model import BaseModule
from torch import Tensor
from torch.nn import functional

from ...compat.amp import cpu_has_bfloat16
from ...errors import InputError, naming, require_count
from ...files import read_json
from ...weights.hub_files import CONFIG, WEIGHTS, hub_file
from .dinov2 import KEYS, Architecture, Dinov2

STRIDE = 16
_ADVICE = ', and set model.backbone.name to that folder'
# Predicting with `street` fetches only this model's weights. They must be enough to fine-tune it.
_PINNED = {
    'facebook/dinov2-small': Architecture('dinov2', 384, num_attention_heads=6, image_size=518)
}


def _read_architecture(name: str) -> dict[str, Any]:
    """The shape of a model on the hub or in a folder, as plain numbers and its `model_type`."""
    if name in _PINNED and not Path(name, CONFIG).is_file():
        return vars(_PINNED[name])
    config = read_json(path := hub_file(name, CONFIG, _ADVICE))
    with naming(path):
        return vars(Architecture.of({key: config[key] for key in KEYS if key in config}))


@MODELS.register_module()
class HubBackbone(BaseModule):
    """Gives some blocks' features side by side at a stride of 16, and the image, for `PatchNeck`.

    The image is resized so that a patch covers 16 of its pixels.

    Args:
        name: a DINOv2 model on Hugging Face, or a folder with its files.
        out_blocks: the blocks to read, counted from 1.
        trained_blocks: how many of the last blocks learn. The rest are frozen.
        bfloat16: use it on a CPU that has it, also to predict. That is three times as fast.
        architecture: the model's shape, which a checkpoint stores so that it needs no download.

    Attributes:
        reuse: if set, training gets its features from `reuse(compute, images)`.
    """

    _is_init: bool

    def __init__(
        self,
        name: str = 'facebook/dinov2-small',
        out_blocks: Sequence[int] = (6, 9, 12),
        trained_blocks: int = 0,
        bfloat16: bool = True,
        architecture: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__()
        blocks = sorted(set(out_blocks))
        if not blocks:
            raise InputError('out_blocks must name at least one block')
        require_count('trained_blocks', trained_blocks, 0, blocks[-1])
        self.name, self.bfloat16, self.is_frozen = name, bfloat16, trained_blocks == 0
        self.architecture = dict(architecture or _read_architecture(name))
        self.model = Dinov2(shape := Architecture.of(self.architecture), blocks)
        self.patch = shape.patch_size
        self.model.requires_grad_(False)
        self.model.encoder.layer[blocks[-1] - trained_blocks :].requires_grad_(True)
        self.reuse: Callable[[Callable[[Tensor], Tensor], Tensor], Tensor] | None = None

    def init_weights(self) -> None:
        """Load the pretrained weights. A model that only loads a checkpoint never gets here."""
        if self._is_init:
            return
        with naming(path := hub_file(self.name, WEIGHTS, _ADVICE)):
            try:
                saved = safetensors.torch.load_file(path)
                # A classifier's file holds the backbone under the name of its type.
                prefix = f'{self.architecture["model_type"]}.'
                weights = {key.removeprefix(prefix): value for key, value in saved.items()}
                self.model.load_state_dict({key: weights[key] for key in self.model.state_dict()})
            except (safetensors.SafetensorError, KeyError, RuntimeError) as error:
                raise InputError(f'it is damaged, or does not fit config.json: {error}') from error
        self._is_init = True

    def _grids(self, images: Tensor) -> Tensor:
        size = [side // STRIDE * self.patch for side in images.shape[2:]]
        return self.model(functional.interpolate(images, size, mode='bilinear'))

    def features(self, images: Tensor) -> Tensor:
        """(B, blocks·C, H/16, W/16) for normalised RGB images (B, 3, H, W)."""
        if not (self.bfloat16 and images.device.type == 'cpu' and cpu_has_bfloat16()):
            return self._grids(images)
        # One image at a time, so that no value is rounded otherwise in another batch. That does
        # not matter to blocks that learn, and they are quicker with four.
        step = 4 if self.training and not self.is_frozen else 1
        with torch.autocast('cpu', torch.bfloat16):
            return torch.cat([self._grids(part) for part in images.split(step)]).float()

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        if self.training and self.reuse is not None:
            return self.reuse(self.features, images), images
        return self.features(images), images
