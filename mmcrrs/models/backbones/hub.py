"""A pretrained vision transformer from Hugging Face."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from mmdet.registry import MODELS
from mmengine.model import BaseModule
from torch import Tensor
from torch.nn import functional

from ...compat import hub_models
from ...compat.amp import cpu_has_bfloat16
from ...errors import InputError, require_count

STRIDE = 16


@MODELS.register_module()
class HubBackbone(BaseModule):
    """Gives some blocks' features side by side at a stride of 16, and the image, for `PatchNeck`.

    The image is resized so that a patch covers 16 of its pixels. Checkpoints name the weights as
    the hub's files do, and so open under any version of `transformers`.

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
        self.architecture = dict(architecture or hub_models.read_architecture(name))
        self.model: Any = hub_models.build_model(self.architecture, blocks)
        self.model.requires_grad_(False).eval()
        self.model.encoder.layer[blocks[-1] - trained_blocks :].requires_grad_(True)
        self.reuse: Callable[[Callable[[Tensor], Tensor], Tensor], Tensor] | None = None
        self._hub_names = hub_models.hub_names(self.model)
        self._register_state_dict_hook(HubBackbone._name_as_the_hub)

    def _name_as_the_hub(self, state: dict[str, Tensor], prefix: str, _: Any) -> None:
        for own, hub in self._hub_names.items():
            state[f'{prefix}model.{hub}'] = state.pop(f'{prefix}model.{own}')

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *args: Any) -> None:
        for own, hub in self._hub_names.items():
            if f'{prefix}model.{hub}' in state:
                state[f'{prefix}model.{own}'] = state.pop(f'{prefix}model.{hub}')
        super()._load_from_state_dict(state, prefix, *args)

    def init_weights(self) -> None:
        """Load the pretrained weights. A model that only loads a checkpoint never gets here."""
        if not self._is_init:
            weights = hub_models.pretrained_weights(self.name)
            self.model.load_state_dict({key: weights[key] for key in self.model.state_dict()})
            self._is_init = True

    def _grids(self, images: Tensor) -> Tensor:
        patch = self.architecture['patch_size']
        size = [side // STRIDE * patch for side in images.shape[2:]]
        maps = self.model(functional.interpolate(images, size, mode='bilinear')).feature_maps
        return torch.cat(maps, 1)

    def features(self, images: Tensor) -> Tensor:
        """(B, blocks·C, H/16, W/16) for normalised RGB images (B, 3, H, W)."""
        if not (self.bfloat16 and images.device.type == 'cpu' and cpu_has_bfloat16()):
            return self._grids(images)
        with torch.autocast('cpu', torch.bfloat16):
            # One image at a time, so that no value is rounded otherwise in another batch.
            return torch.cat([self._grids(image) for image in images.split(1)]).float()

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        if self.training and self.reuse is not None:
            return self.reuse(self.features, images), images
        return self.features(images), images
