"""A detector rebuilt to predict quickly. It can then no longer be trained, saved or exported."""

from typing import Any

import torch
from mmcv.cnn import ConvModule, Swish
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.utils.fusion import fuse_conv_bn_eval

from ..compat.amp import cpu_has_bfloat16
from ..models.interfaces import Transformer
from ..models.refiners import ContourRefiner, RayRefiner
from .network import StarNetwork
from .quick.backbone import QuickBackbone
from .quick.layers import DirectConv
from .quick.sampling import sample_features

_DTYPES = {False: torch.float32, True: torch.bfloat16}
# A layer from elsewhere may not take bfloat16, or may read the weights of another.
_KNOWN = ('torch.', 'mmcv.cnn.', 'mmengine.', 'mmdet.', 'mmcrrs.')


def _fuse(layer: Any, dtype: torch.dtype) -> None:
    """Fold a `ConvModule`'s norm into its convolution."""
    plain = type(layer.conv) is nn.Conv2d and layer.order[:2] == ('conv', 'norm')
    if plain and isinstance(layer.norm, _BatchNorm):
        silu = isinstance(getattr(layer, 'activate', None), nn.SiLU | Swish)
        layer.conv = DirectConv(fuse_conv_bn_eval(layer.conv, layer.norm), silu, dtype)
        layer.with_norm, layer.with_activation = False, layer.with_activation and not silu


def _replace_layers(detector: Any, convolutions: torch.dtype, tokens: torch.dtype) -> None:
    for layer in list(detector.modules()):
        if type(layer) is ConvModule:
            _fuse(layer, convolutions)
    if QuickBackbone.fits(detector):
        detector.backbone = QuickBackbone(detector.backbone, tokens)
    head = detector.bbox_head
    for last in (head.multi_level_conv_cls, head.multi_level_conv_reg, head.multi_level_conv_obj):
        for level, conv in enumerate(last):
            last[level] = DirectConv(conv, False, torch.float32)
    if type(head.refiner) in (ContourRefiner, RayRefiner):
        head.refiner.sample = sample_features


def speed_up(network: StarNetwork, device: torch.device, precision: str = 'auto') -> StarNetwork:
    """Change a network in place, and move it to the device.

    'auto' is bfloat16 on a CPU that has it. The layers that give the scores and the shapes, and the
    refiner, always compute in float32. So does all that follows a `Transformer`, as in a test.
    """
    if device.type != 'cpu':
        return network.to(device)
    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    convolutions, tokens = precision == 'auto' and cpu_has_bfloat16(), False
    if isinstance(backbone := network.detector.backbone, Transformer):
        tokens = backbone.bfloat16 = convolutions and backbone.bfloat16
        convolutions = False
    if all(type(part).__module__.startswith(_KNOWN) for part in network.modules()):
        network.in_bfloat16 = convolutions
        _replace_layers(network.detector, _DTYPES[convolutions], _DTYPES[tokens])
    return network
