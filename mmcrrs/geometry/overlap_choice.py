"""Whether a GPU gets the fused kernels: only if they run there, and agree with the reference."""

import logging
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
import torch
from mmengine.logging import print_log
from torch import Tensor

from . import overlap_torch
from .stars import ray_directions


def _check(kernels: Any, device: torch.device, dtype: torch.dtype) -> None:
    """On spiky rings with more edges than a tile, one of which is also paired with itself."""
    radii = np.random.default_rng(0).uniform(0.3, 1, (3, 37, 1))
    points = radii * ray_directions(37) + [[[0]], [[0.2]], [[0.7]]]
    rings = torch.from_numpy(points).to(device, dtype)
    ia, ib = torch.tensor([[0, 2, 1, 1], [1, 0, 2, 1]], device=device)
    for name in ('shared_area', 'edge_shares'):
        got, wanted = (getattr(way, name)(rings, rings, ia, ib) for way in (kernels, overlap_torch))
        if not (error := float((got - wanted).abs().max())) < 1e-3:
            raise ArithmeticError(f'its {name} is off by {error:.3g}')


@cache
def checked_kernels(device: torch.device, dtype: torch.dtype) -> Any:
    """`overlap_triton` if it passes here, or else `overlap_torch`."""
    try:
        _check(kernels := import_module('.overlap_triton', __package__), device, dtype)
    except Exception as error:  # Triton's errors, and those of its tools, have no common base.
        message = f'Polygon IoU runs in plain torch, which is slower, and not in Triton: {error}'
        print_log(message, 'current', logging.WARNING)
        return overlap_torch
    return kernels


def edge_sums(rings: Tensor) -> Any:
    """The module whose `shared_area` and `edge_shares` suit these rings, off the CPU."""
    return checked_kernels(rings.device, rings.dtype) if rings.is_cuda else overlap_torch
