"""DINOv2's vision transformer (Oquab et al., 2023), with the weights' names of the hub's files.

`transformers` has it too, but importing that takes longer than predicting a frame.

Shapes: B images, T tokens, C channels.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ...errors import InputError, require_choice, require_count

MODEL_TYPES = ('dinov2', 'dinov2_with_registers')
# Memory is taken for these before a stranger's settings can be compared with their weights.
_LIMITS = dict(
    patch_size=(8, 32), image_size=(32, 1024), hidden_size=(1, 4096), num_attention_heads=(1, 64)
)


@dataclasses.dataclass(frozen=True)
class Architecture:
    """All that the layers depend on, under the names in a model's `config.json`."""

    model_type: str
    hidden_size: int = 768
    num_hidden_layers: int = 12
    num_attention_heads: int = 12
    mlp_ratio: float = 4
    use_swiglu_ffn: bool = False
    qkv_bias: bool = True
    layer_norm_eps: float = 1e-6
    image_size: int = 224
    patch_size: int = 14
    num_register_tokens: int = 0

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> 'Architecture':
        """From settings that anyone may have written."""
        require_choice('model_type', settings.get('model_type'), MODEL_TYPES)
        for key, value in settings.items():
            if key != 'model_type' and (key not in KEYS or not isinstance(value, int | float)):
                raise InputError(f"a backbone's architecture cannot hold this {key}")
        shape = cls(**settings)
        for key, (least, most) in _LIMITS.items():
            require_count(key, getattr(shape, key), least, most)
        return shape


KEYS = tuple(field.name for field in dataclasses.fields(Architecture))


def _named(**parts: nn.Module | Tensor) -> Any:
    """A module that only gives its parts their names."""
    holder = nn.Module()
    for name, part in parts.items():
        setattr(holder, name, part if isinstance(part, nn.Module) else nn.Parameter(part))
    return holder


def attend(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """From (B, heads, T, C) each to (B, T, heads, C).

    In bfloat16 on a CPU, plain products of one head at a time take half the fused kernel's time.
    """
    if query.device.type != 'cpu' or query.dtype != torch.bfloat16:
        return functional.scaled_dot_product_attention(query, key, value).transpose(1, 2)
    query = query * query.shape[-1] ** -0.5
    images = [
        torch.stack([(q @ k.T).softmax(-1) @ v for q, k, v in zip(*image, strict=True)], 1)
        for image in zip(query, key, value, strict=True)
    ]
    return torch.stack(images)


class _Linear(nn.Linear):
    def reset_parameters(self) -> None:
        """Weights are always loaded, so drawing them at random would only cost time."""
        for parameter in self.parameters():
            nn.init.zeros_(parameter)


class _Block(nn.Module):
    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        width, hidden = shape.hidden_size, int(shape.hidden_size * shape.mlp_ratio)
        self.heads, self.gated = shape.num_attention_heads, shape.use_swiglu_ffn
        self.norm1 = nn.LayerNorm(width, shape.layer_norm_eps)
        inputs = {name: _Linear(width, width, shape.qkv_bias) for name in ('query', 'key', 'value')}
        self.attention = _named(
            attention=_named(**inputs), output=_named(dense=_Linear(width, width))
        )
        self.layer_scale1 = _named(lambda1=torch.ones(width))
        self.norm2 = nn.LayerNorm(width, shape.layer_norm_eps)
        if self.gated:
            hidden = -(-int(hidden * 2 / 3) // 8) * 8
            self.mlp = _named(
                weights_in=_Linear(width, 2 * hidden), weights_out=_Linear(hidden, width)
            )
        else:
            self.mlp = _named(fc1=_Linear(width, hidden), fc2=_Linear(hidden, width))
        self.layer_scale2 = _named(lambda1=torch.ones(width))

    def _perceive(self, x: Tensor) -> Tensor:
        if not self.gated:
            return self.mlp.fc2(functional.gelu(self.mlp.fc1(x)))
        gate, value = self.mlp.weights_in(x).chunk(2, -1)
        return self.mlp.weights_out(functional.silu(gate) * value)

    def forward(self, x: Tensor) -> Tensor:
        normed, split = self.norm1(x), (x.shape[0], x.shape[1], self.heads, -1)
        layers = self.attention.attention.children()
        mixed = attend(*(layer(normed).reshape(split).transpose(1, 2) for layer in layers))
        x = x + self.layer_scale1.lambda1 * self.attention.output.dense(mixed.flatten(2))
        return x + self.layer_scale2.lambda1 * self._perceive(self.norm2(x))


class Dinov2(nn.Module):
    """Gives the patches of these blocks, counted from 1, side by side as a map (B, C, H, W).

    It has no block after the last of them.
    """

    def __init__(self, shape: Architecture, blocks: Sequence[int]) -> None:
        super().__init__()
        if not 1 <= blocks[0] <= blocks[-1] <= shape.num_hidden_layers:
            raise InputError(f'out_blocks must be from 1 to the number of blocks, got {blocks}')
        width, patch = shape.hidden_size, shape.patch_size
        self.blocks, self.side = blocks, shape.image_size // patch
        self.has_registers = shape.model_type == 'dinov2_with_registers'
        registers = dict(register_tokens=torch.empty(1, shape.num_register_tokens, width))
        self.embeddings = _named(
            cls_token=torch.zeros(1, 1, width),
            mask_token=torch.zeros(1, width),
            **(registers if self.has_registers else {}),
            position_embeddings=torch.zeros(1, 1 + self.side**2, width),
            patch_embeddings=_named(projection=nn.Conv2d(3, width, patch, patch)),
        )
        self.encoder = _named(layer=nn.ModuleList(_Block(shape) for _ in range(blocks[-1])))
        self.layernorm = nn.LayerNorm(width, shape.layer_norm_eps)

    def positions(self, height: int, width: int) -> Tensor:
        """The patches' embeddings (1, T, C), stretched to a grid of this size."""
        trained = self.embeddings.position_embeddings[:, 1:]
        grid = trained.reshape(1, self.side, self.side, -1).permute(0, 3, 1, 2)
        grid = functional.interpolate(
            grid, (height, width), mode='bicubic', antialias=self.has_registers
        )
        return grid.flatten(2).transpose(1, 2)

    def first_tokens(self) -> Tensor:
        """The class token and any registers (1, T, C), which come before the patches."""
        own = self.embeddings
        first = own.cls_token + own.position_embeddings[:, :1]
        return torch.cat([first, own.register_tokens], 1) if self.has_registers else first

    def forward(self, images: Tensor) -> Tensor:
        patches, first = self.embeddings.patch_embeddings.projection(images), self.first_tokens()
        batch, _, height, width = patches.shape
        x = patches.flatten(2).transpose(1, 2) + self.positions(height, width)
        x, outputs = torch.cat([first.expand(batch, -1, -1), x], 1), []
        for number, block in enumerate(self.encoder.layer, 1):
            x = block(x)
            if number in self.blocks:
                outputs.append(self.layernorm(x[:, int(first.shape[1]) :]))
        return torch.cat(outputs, 2).reshape(batch, height, width, -1).permute(0, 3, 1, 2)
