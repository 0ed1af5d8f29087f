"""A detector as one function of pixels, which torch runs and ONNX exports alike."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import torch
from mmdet.models import DetDataPreprocessor
from torch import Tensor, nn
from torch.nn import functional

from ..checkpoints.format import current_settings
from ..checkpoints.work_dir import find_checkpoint
from ..compat import load_checkpoint
from ..errors import InputError, naming
from ..models.postprocess import Decoded
from .safe_model import build_detector
from .settings import Settings


class StarNetwork(nn.Module):
    """From uint8 BGR images (B, H, W, 3) to every prior's detection.

    Attributes:
        in_bfloat16: compute the features in that, on a CPU. See `speed_up`.
    """

    in_bfloat16 = False

    def __init__(self, detector: Any) -> None:
        super().__init__()
        if type(detector.data_preprocessor) is not DetDataPreprocessor:
            raise InputError('only a model with DetDataPreprocessor can run without its config')
        self.detector = detector
        self.training = False

    def forward(self, images: Tensor) -> Decoded:
        if not self.in_bfloat16:
            return self._decode(images)
        # One image at a time, so that no value is rounded otherwise in another batch.
        return Decoded.one_by_one(self._decode, images)

    def _decode(self, images: Tensor) -> Decoded:
        # The preprocessor's own `forward` loops over samples, which would fix an export's batch.
        prepare, head = self.detector.data_preprocessor, self.detector.bbox_head
        pixels = images.float()
        if prepare._channel_conversion:
            pixels = pixels[..., [2, 1, 0]]
        pixels = pixels.permute(0, 3, 1, 2)
        if prepare._enable_normalize:
            pixels = (pixels - prepare.mean) / prepare.std
        step = prepare.pad_size_divisor
        bottom, right = ((step - side % step) % step for side in pixels.shape[2:])
        pixels = functional.pad(pixels, (0, right, 0, bottom), value=float(prepare.pad_value))
        with torch.autocast('cpu', torch.bfloat16, self.in_bfloat16):
            features = self.detector.extract_feat(pixels)
            outputs = head(features)
        return head.decode(*outputs, features)


def load_network(
    path: str | Path, allow_types: Collection[str] = (), top_k: int | None = None
) -> tuple[StarNetwork, Settings]:
    """A checkpoint's network, on the CPU, and its settings. The file cannot run code.

    `top_k` replaces a `RayRefiner`'s own, and 0 stands for no cap.
    """
    path = find_checkpoint(path, best=True)
    checkpoint = load_checkpoint(path)
    with naming(path):
        meta = checkpoint.get('meta', {})
        meta['mmcrrs'] = current_settings(meta)
        head = meta['mmcrrs']['model'].get('bbox_head', {})
        if top_k is not None and str((head.get('refiner') or {}).get('type')).endswith(
            'RayRefiner'
        ):
            head['refiner']['top_k'] = top_k or None
        try:
            settings = Settings.from_meta(meta)
            network = StarNetwork(build_detector(checkpoint, allow_types))
            network(torch.zeros((1, 64, 64, 3), dtype=torch.uint8))
        except InputError:
            raise
        except Exception as error:  # The file chooses the arguments of every layer.
            raise InputError(f'its settings make no working model: {error!r}') from error
        if (count := network.detector.bbox_head.num_classes) != len(settings.classes):
            raise InputError(f'its head has {count} classes, but it names {len(settings.classes)}')
    return network, settings
