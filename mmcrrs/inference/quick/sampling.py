"""The refiners' `sample_features` for a CPU, where `grid_sample` reads one channel at a time."""

import numpy as np
import torch
from torch import Tensor

from ...geometry.jit import kernel


@kernel
def _sample(cells: np.ndarray, points: np.ndarray, image: np.ndarray, out: np.ndarray) -> None:
    _, height, width, channels = cells.shape
    for n in range(out.shape[0]):
        for k in range(out.shape[1]):
            x = min(max(points[n, k, 0] - 0.5, 0.0), width - 1.0)
            y = min(max(points[n, k, 1] - 0.5, 0.0), height - 1.0)
            # Limited again as whole numbers, so that NaN cannot lead outside the map.
            left, top = min(max(int(x), 0), width - 1), min(max(int(y), 0), height - 1)
            right, bottom, own = min(left + 1, width - 1), min(top + 1, height - 1), image[n]
            across, down = np.float32(x - left), np.float32(y - top)
            for i in range(channels):
                upper, lower = cells[own, top, left, i], cells[own, bottom, left, i]
                upper += across * (cells[own, top, right, i] - upper)
                lower += across * (cells[own, bottom, right, i] - lower)
                out[n, k, i] = upper + down * (lower - upper)


def sample_features(maps: Tensor, points: Tensor, image: Tensor) -> Tensor:
    """See the refiners' function of this name."""
    out = torch.empty(*points.shape[:2], maps.shape[1])
    arrays = maps.permute(0, 2, 3, 1), points.contiguous(), image.contiguous(), out
    _sample(*(own.detach().numpy() for own in arrays))
    return out
