"""A feature pyramid from a transformer's one grid of patches."""

import torch
from mmcv.cnn import ConvModule
from mmdet.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional


def _conv(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Module:
    norm = dict(type='BN', momentum=0.03, eps=0.001)
    return ConvModule(
        inputs, outputs, size, stride, size // 2, norm_cfg=norm, act_cfg=dict(type='SiLU')
    )


def _doubled(maps: Tensor) -> Tensor:
    return functional.interpolate(maps, scale_factor=2.0, mode='nearest')


@MODELS.register_module()
class PatchNeck(nn.Module):
    """Levels at strides 8, 16 and 32 from `HubBackbone`. A small stem on the image adds the edges.

    Args:
        in_channels: of the backbone's features.
        out_channels: of each level.
        hidden: what the features are first reduced to.
        fine_channels: if not 0, a fourth map follows, at stride 4, for `ContourRefiner`.
        dropout: the share of the backbone's channels that training drops.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int = 64,
        hidden: int = 128,
        fine_channels: int = 0,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.dropout = nn.Dropout2d(dropout)
        self.reduce = _conv(in_channels, hidden, 1)
        self.to_16 = _conv(hidden, out_channels)
        self.to_32 = _conv(hidden, out_channels, stride=2)
        self.stem_4 = nn.Sequential(_conv(3, 16, stride=2), _conv(16, 32, stride=2))
        self.stem_8 = _conv(32, 48, stride=2)
        # A patch's features also say where in it an edge runs.
        self.quarters = nn.Sequential(_conv(hidden, 4 * 48, 1), nn.PixelShuffle(2))
        self.to_8 = nn.Sequential(
            _conv(out_channels + 96, out_channels, 1), _conv(*[out_channels] * 2)
        )
        self.from_8 = _conv(out_channels, 32, 1) if fine_channels else None
        self.to_4 = _conv(32, fine_channels) if fine_channels else None

    def forward(self, inputs: tuple[Tensor, Tensor]) -> tuple[Tensor, ...]:
        patches, image = inputs
        image = image.contiguous(memory_format=torch.channels_last)
        patches, edges = self.reduce(self.dropout(patches)), self.stem_4(image)
        middle = self.to_16(patches)
        parts = [_doubled(middle), self.quarters(patches), self.stem_8(edges)]
        levels = self.to_8(torch.cat(parts, 1)), middle, self.to_32(patches)
        if self.from_8 is None or self.to_4 is None:
            return levels
        return (*levels, self.to_4(edges + _doubled(self.from_8(levels[0]))))
