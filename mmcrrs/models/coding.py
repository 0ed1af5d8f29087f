"""Between raw outputs t and stars: centre = (cell + t)·stride, radius = exp(t)·stride."""

from collections.abc import Sequence

import torch
from torch import Tensor

# Raw radii are clamped to this range before `exp`: from 1/400 of a stride to 3,000 strides.
MIN_LOG_RADIUS = -6.0
MAX_LOG_RADIUS = 8.0


def flatten_levels(maps: Sequence[Tensor]) -> Tensor:
    """Feature maps (B, C, H, W) as one float32 tensor (B, P, C)."""
    return torch.cat([level.permute(0, 2, 3, 1).flatten(1, 2) for level in maps], 1).float()


def decode_stars(raw: Tensor, priors: Tensor) -> Tensor:
    """Stars (..., 2 + N) from raw outputs, at priors (..., 4) given as x, y, stride, stride."""
    stride = priors[..., 2:3]
    radii = raw[..., 2:].clamp(MIN_LOG_RADIUS, MAX_LOG_RADIUS).exp() * stride
    return torch.cat([raw[..., :2] * stride + priors[..., :2], radii], -1)


def encode_stars(stars: Tensor, priors: Tensor) -> Tensor:
    """The inverse of `decode_stars`."""
    stride = priors[..., 2:3]
    radii = (stars[..., 2:] / stride).log().clamp(MIN_LOG_RADIUS, MAX_LOG_RADIUS)
    return torch.cat([(stars[..., :2] - priors[..., :2]) / stride, radii], -1)
