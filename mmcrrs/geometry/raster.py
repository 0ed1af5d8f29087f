"""Which cells of a grid lie inside some outlines, for a whole batch and on any device."""

import torch
from torch import Tensor


def covered_cells(
    edges: Tensor, image: Tensor, num_images: int, size: tuple[int, int], stride: float
) -> Tensor:
    """A mask (num_images, H, W) of the cells whose centre lies inside any outline of their image.

    Each edge marks where it crosses a row, and a running sum along the row gives the winding
    number. So the cost is edges x rows, and not edges x cells.

    Args:
        edges: (E, 4), from `outline_edges`.
        image: (E,), the image that each edge belongs to.
        num_images: the size of the batch.
        size: the grid's (H, W).
        stride: the side of a cell, in pixels.
    """
    height, width = size
    rows = torch.arange(height, device=edges.device)
    x0, y0, x1, y1 = (edges[:, None] / stride - 0.5).unbind(-1)
    step = (y0 > rows).int() - (y1 > rows).int()
    x = x0 + ((rows - y0) / (y1 - y0)).nan_to_num(0).clamp(0, 1) * (x1 - x0)
    cell = (image[:, None] * height + rows) * (width + 1) + x.ceil().clamp(0, width).long()
    steps = step.new_zeros(num_images * height * (width + 1))
    steps.index_add_(0, cell.flatten(), step.flatten())
    return steps.view(num_images, height, width + 1).cumsum(2)[..., :width] > 0
