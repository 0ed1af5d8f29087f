"""A detector rebuilt to predict quickly. It can then no longer be trained, saved or exported."""

from typing import Any

import torch
from mmcv.cnn import ConvModule, Swish
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.utils.fusion import fuse_conv_bn_eval

from ..compat.amp import cpu_has_bfloat16
from ..models.backbones import HubBackbone
from ..models.backbones.dinov2 import TokenLinear
from .network import StarNetwork

PRECISIONS = ('auto', 'float32')
_DTYPES = {False: torch.float32, True: torch.bfloat16}
# A layer from elsewhere may not take bfloat16, or may read the weights of another.
_KNOWN = ('torch.', 'mmcv.cnn.', 'mmengine.', 'mmdet.', 'mmcrrs.')


class _DirectConv(nn.Module):
    """A convolution, and perhaps SiLU, as one call to oneDNN.

    Its weights are not packed beforehand: the best layout depends on the input's size.
    """

    def __init__(self, conv: Any, silu: bool, dtype: torch.dtype) -> None:
        super().__init__()
        self.geometry = conv.padding, conv.stride, conv.dilation, conv.groups
        self.dtype, self.after = dtype, 'swish' if silu else 'none'
        self.weight = conv.weight.detach().to(dtype, memory_format=torch.channels_last)
        self.bias = None if conv.bias is None else conv.bias.detach().to(dtype)

    def forward(self, x: Tensor) -> Tensor:
        x = x.to(self.dtype, memory_format=torch.channels_last)
        return torch.ops.mkldnn._convolution_pointwise(
            x, self.weight, self.bias, *self.geometry, self.after, [], ''
        )


class _DirectLinear(nn.Module):
    """The same for a linear layer. On AMD's CPUs, torch's own takes twice as long in float32."""

    def __init__(self, linear: Any, dtype: torch.dtype) -> None:
        super().__init__()
        self.dtype = dtype
        self.weight = linear.weight.detach().to(dtype)
        self.bias = None if linear.bias is None else linear.bias.detach().to(dtype)

    def forward(self, x: Tensor) -> Tensor:
        x = x.to(self.dtype)
        return torch.ops.mkldnn._linear_pointwise(x, self.weight, self.bias, 'none', [], '')


def _fuse(layer: Any, dtype: torch.dtype) -> None:
    """Fold a `ConvModule`'s norm into its convolution."""
    plain = type(layer.conv) is nn.Conv2d and layer.order[:2] == ('conv', 'norm')
    if plain and isinstance(layer.norm, _BatchNorm):
        silu = isinstance(getattr(layer, 'activate', None), nn.SiLU | Swish)
        layer.conv = _DirectConv(fuse_conv_bn_eval(layer.conv, layer.norm), silu, dtype)
        layer.with_norm, layer.with_activation = False, layer.with_activation and not silu


def _replace_layers(detector: Any, convolutions: torch.dtype, tokens: torch.dtype) -> None:
    for layer in list(detector.modules()):
        if type(layer) is ConvModule:
            _fuse(layer, convolutions)
    for holder in list(detector.backbone.modules()):
        for name, layer in holder.named_children():
            if isinstance(layer, TokenLinear):
                setattr(holder, name, _DirectLinear(layer, tokens))
    head = detector.bbox_head
    for last in (head.multi_level_conv_cls, head.multi_level_conv_reg, head.multi_level_conv_obj):
        for level, conv in enumerate(last):
            last[level] = _DirectConv(conv, False, torch.float32)


def speed_up(network: StarNetwork, device: torch.device, precision: str = 'auto') -> StarNetwork:
    """Change a network in place, and move it to the device.

    'auto' is bfloat16 on a CPU that has it. The layers that give the scores and the shapes, and the
    refiner, always compute in float32. So does all that follows a `HubBackbone`, as in a test.
    """
    if device.type != 'cpu':
        return network.to(device)
    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    convolutions, tokens = precision == 'auto' and cpu_has_bfloat16(), False
    if isinstance(backbone := network.detector.backbone, HubBackbone):
        tokens = backbone.bfloat16 = convolutions and backbone.bfloat16
        convolutions = False
    is_known = all(type(part).__module__.startswith(_KNOWN) for part in network.modules())
    if is_known and torch.backends.mkldnn.is_available():
        network.in_bfloat16 = convolutions
        _replace_layers(network.detector, _DTYPES[convolutions], _DTYPES[tokens])
    return network
