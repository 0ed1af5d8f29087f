"""A detector rebuilt to predict quickly. It can then no longer be trained, saved or exported."""

from typing import Any

import torch
from mmcv.cnn import ConvModule, Swish
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.utils.fusion import fuse_conv_bn_eval

from ..compat.amp import cpu_has_bfloat16
from ..errors import require_choice
from ..models.backbones import HubBackbone
from .network import StarNetwork

PRECISIONS = ('auto', 'float32')


class _PackedConv(nn.Module):
    """A convolution, and perhaps SiLU, as one call to oneDNN with the weights in its own layout."""

    def __init__(self, conv: Any, silu: bool, dtype: torch.dtype) -> None:
        super().__init__()
        self.geometry = conv.padding, conv.stride, conv.dilation, conv.groups
        self.dtype, self.after = dtype, 'swish' if silu else 'none'
        weight = conv.weight.detach().to(dtype, memory_format=torch.channels_last)
        self.weight = torch.ops.mkldnn._reorder_convolution_weight(weight, *self.geometry)
        self.bias = None if conv.bias is None else conv.bias.detach().to(dtype)

    def forward(self, x: Tensor) -> Tensor:
        x = x.to(self.dtype, memory_format=torch.channels_last)
        return torch.ops.mkldnn._convolution_pointwise(
            x, self.weight, self.bias, *self.geometry, self.after, [], ''
        )


def _is_plain(conv: Any) -> bool:
    return type(conv) is nn.Conv2d and conv.padding_mode == 'zeros' and conv.padding != 'same'


def _fuse(part: nn.Module, dtype: torch.dtype) -> None:
    """Fold each norm into its convolution, and pack that."""
    for layer in list(part.modules()):
        if type(layer) is ConvModule and layer.order[:2] == ('conv', 'norm'):
            if _is_plain(layer.conv) and isinstance(layer.norm, _BatchNorm):
                silu = isinstance(getattr(layer, 'activate', None), nn.SiLU | Swish)
                layer.conv = _PackedConv(fuse_conv_bn_eval(layer.conv, layer.norm), silu, dtype)
                layer.with_norm, layer.with_activation = False, layer.with_activation and not silu
        elif isinstance(layer, nn.Linear):
            layer.to(dtype)


def speed_up(network: StarNetwork, device: torch.device, precision: str = 'auto') -> StarNetwork:
    """Change a network in place, and move it to the device.

    'auto' is bfloat16 on a CPU that has it, unless a `HubBackbone` has turned that off. The layers
    that give the scores and the shapes, and the refiner, always compute in float32.
    """
    hubs = [part for part in network.modules() if isinstance(part, HubBackbone)]
    wanted = require_choice('precision', precision, PRECISIONS) == 'auto'
    if device.type != 'cpu':
        return network.to(device)
    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    for hub in hubs:
        wanted = hub.bfloat16 = wanted and hub.bfloat16
    if not torch.backends.mkldnn.is_available():
        return network
    network.bfloat16 = wanted and cpu_has_bfloat16()
    detector, head = network.detector, network.detector.bbox_head
    towers = head.multi_level_cls_convs, head.multi_level_reg_convs
    for part in (detector.backbone, *([detector.neck] if detector.with_neck else []), *towers):
        _fuse(part, torch.bfloat16 if network.bfloat16 else torch.float32)
    for last in (head.multi_level_conv_cls, head.multi_level_conv_reg, head.multi_level_conv_obj):
        for level, conv in enumerate(last):
            last[level] = _PackedConv(conv, False, torch.float32)
    return network
