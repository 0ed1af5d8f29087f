"""Contours: rings (n, V, 2) whose vertices move freely, and which so can cross themselves."""

import torch
from torch import Tensor

from .overlap import pair_areas

EPS = 1e-6


def resample(rings: Tensor, vertices: int) -> Tensor:
    """Rings (n, vertices, 2) with their points at equal steps along these, from the first on."""
    edges = rings.roll(-1, 1) - rings
    lengths = edges.square().sum(2).add(EPS).sqrt()
    # As a product, since torch has no deterministic `cumsum` on CUDA.
    ends = lengths @ rings.new_ones(int(rings.shape[1]), int(rings.shape[1])).triu()
    along = ends[:, -1:] * torch.arange(vertices, device=rings.device) / vertices
    # ONNX has no `searchsorted`.
    edge = (ends[:, None, :-1] <= along[..., None]).sum(2)
    share = 1 - (ends.gather(1, edge) - along) / lengths.gather(1, edge)
    pairs = edge[..., None].expand(-1, -1, 2)
    return rings.gather(1, pairs) + share[..., None] * edges.gather(1, pairs)


def tangents(rings: Tensor) -> Tensor:
    """The unit direction (n, V, 2) of each ring at each vertex."""
    chords = rings.roll(-1, 1) - rings.roll(1, 1)
    return chords / chords.square().sum(2, keepdim=True).add(EPS).sqrt()


def contour_iou(rings: Tensor, truth: Tensor) -> Tensor:
    """The IoU (n,) of each ring with its simple `truth`, lowered wherever the ring crosses itself.

    Plain IoU would reward a ring that goes round twice. With w as its winding number, this has ∫w²
    in the place of the ring's area, and ∫w² is the ring's overlap with itself.
    """
    index = torch.arange(len(rings), device=rings.device)
    shared, _, true_area = pair_areas(rings, truth, index, index)
    covered = pair_areas(rings, rings, index, index)[0]
    return (shared / (covered + true_area - shared).clamp(min=EPS)).clamp(0, 1).to(rings.dtype)
