"""Checks of the Triton kernels, on the device named as the argument.

On a CPU, run it with TRITON_INTERPRET=1, which Triton reads as it loads.
"""

import sys

import numpy as np
import shapely
import torch
from support import shapely_iou
from test_overlap import HARD_PAIRS, random_polygons

from mmcrrs.geometry import overlap, overlap_choice, overlap_triton, polygon_iou
from mmcrrs.geometry.contours import contour_iou


def with_gradients(function, *arrays, device, dtype):
    inputs = [torch.tensor(array, dtype=dtype, device=device).requires_grad_() for array in arrays]
    iou = function(*inputs)
    return [value.detach().cpu() for value in (iou, *torch.autograd.grad(iou.sum(), inputs))]


def main(device):
    a, b = random_polygons(0, 3, 19) + 500, random_polygons(1, 3, 41) + 500
    cases = [
        (function, dtype, tolerance)
        for function in (lambda x, y: polygon_iou(x, y, aligned=True), contour_iou)
        for dtype, tolerance in ((torch.float32, 1e-5), (torch.float64, 1e-9))
    ]
    by_numba = [with_gradients(f, a, b, device='cpu', dtype=dtype) for f, dtype, _ in cases]

    for dtype in (torch.float32, torch.float64):
        assert overlap_choice.checked_kernels(device, dtype) is overlap_triton
    overlap._is_fused = lambda tensor: False
    overlap.edge_sums = lambda rings: overlap_triton

    for (function, dtype, tolerance), expected in zip(cases, by_numba, strict=True):
        found = with_gradients(function, a, b, device=device, dtype=dtype)
        torch.testing.assert_close(found, expected, atol=tolerance, rtol=0)
    for name, pair in HARD_PAIRS.items():
        rings = [torch.tensor(np.array([ring], float), device=device) for ring in pair]
        error = polygon_iou(*rings, True).item() - shapely_iou(*map(shapely.Polygon, pair))
        assert abs(error) < 1e-9, name

    rings, index = [torch.tensor(x, device=device) for x in (a, b)], torch.arange(3, device=device)
    found = overlap.wanted_iou(*rings, index, index, index != 1).cpu()
    torch.testing.assert_close(found, by_numba[1][0] * torch.tensor([1, 0, 1]))
    assert by_numba[1][0].min() > 0.1
    assert polygon_iou(rings[0][:0], rings[1][:0], True).shape == (0,)


if __name__ == '__main__':
    main(torch.zeros(1, device=sys.argv[1]).device)
