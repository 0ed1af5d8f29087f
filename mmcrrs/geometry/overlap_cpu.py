"""The overlap primitive as fused CPU kernels. `overlap_torch` is the reference and has the maths.

Pairs are worked on in blocks, one pair a SIMD lane: every innermost loop runs over lanes and has
neither a reduction nor a branch, so it vectorises without fast-math. All sums are in float64.
"""

import numpy as np

from .jit import kernel

LANES = 64
# An edge narrower than this is vertical: its slope could overflow, and it spans no area.
MIN_WIDTH = 1e-100


@kernel
def _columns(rings: np.ndarray) -> np.ndarray:
    """Room for one coordinate of a block. Views of one array would not vectorise in Numba 0.65."""
    return np.zeros((rings.shape[1] + 1, LANES))


@kernel
def _gather(rings: np.ndarray, index: np.ndarray, x: np.ndarray, y: np.ndarray) -> int:
    """Transpose `rings[index]` into closed columns of x and y. Return the edges in use."""
    edges = 1
    for ring in index:
        last = rings.shape[1] - 1
        while (
            last >= edges
            and rings[ring, last, 0] == rings[ring, last - 1, 0]
            and rings[ring, last, 1] == rings[ring, last - 1, 1]
        ):
            last -= 1  # Padding repeats the last vertex.
        edges = max(edges, last + 1)
    for lane in range(len(index)):
        ring = index[lane]
        for i in range(edges):
            x[i, lane] = rings[ring, i, 0]
            y[i, lane] = rings[ring, i, 1]
        x[edges, lane] = rings[ring, 0, 0]
        y[edges, lane] = rings[ring, 0, 1]
    return edges


@kernel
def _slopes_and_area(
    x: np.ndarray, y: np.ndarray, edges: int, lanes: int, slope: np.ndarray, area: np.ndarray
) -> None:
    for i in range(edges):
        for p in range(lanes):
            dx = x[i + 1, p] - x[i, p]
            slope[i, p] = (y[i + 1, p] - y[i, p]) / dx if abs(dx) > MIN_WIDTH else 0.0
            area[p] -= 0.5 * dx * ((y[i, p] - y[0, p]) + (y[i + 1, p] - y[0, p]))


@kernel
def signed_areas(a: np.ndarray, b: np.ndarray, ia: np.ndarray, ib: np.ndarray) -> np.ndarray:
    """Signed areas (3, P) of the intersection, of `a[ia]` and of `b[ib]`."""
    out = np.empty((3, len(ia)))
    ax, ay, am = _columns(a), _columns(a), _columns(a)
    bx, by, bm = _columns(b), _columns(b), _columns(b)
    for start in range(0, len(ia), LANES):
        lanes = min(LANES, len(ia) - start)
        edges_a = _gather(a, ia[start : start + lanes], ax, ay)
        edges_b = _gather(b, ib[start : start + lanes], bx, by)
        total, area_a, area_b = np.zeros(LANES), np.zeros(LANES), np.zeros(LANES)
        _slopes_and_area(ax, ay, edges_a, lanes, am, area_a)
        _slopes_and_area(bx, by, edges_b, lanes, bm, area_b)
        for j in range(edges_b):
            for i in range(edges_a):
                for p in range(lanes):
                    a0, a1, b0, b1 = ax[i, p], ax[i + 1, p], bx[j, p], bx[j + 1, p]
                    # Clamping both ends of one edge into the other gives their signed common
                    # range, which has zero width if they have none.
                    left, right = (b0 if b0 < b1 else b1), (b0 if b0 > b1 else b1)
                    x0, x1 = (a0 if a0 > left else left), (a1 if a1 > left else left)
                    x0, x1 = (x0 if x0 < right else right), (x1 if x1 < right else right)
                    rise = ay[i, p] - by[j, p]
                    d0 = rise + (x0 - a0) * am[i, p] - (x0 - b0) * bm[j, p]
                    d1 = rise + (x1 - a0) * am[i, p] - (x1 - b0) * bm[j, p]
                    both, product = abs(d0) + abs(d1), d0 * d1
                    gap = both + (2.0 * product / both if product < 0.0 else 0.0)
                    total[p] += (x1 - x0 if b1 > b0 else x0 - x1) * gap
        for p in range(lanes):
            out[0, start + p] = -0.25 * total[p]
            out[1, start + p] = area_a[p]
            out[2, start + p] = area_b[p]
    return out


@kernel
def boundary_gradient(
    a: np.ndarray,
    b: np.ndarray,
    ia: np.ndarray,
    ib: np.ndarray,
    grad_shared: np.ndarray,
    grad_own: np.ndarray,
) -> np.ndarray:
    """The gradient for `a`, given those of the signed intersection and of a's signed area."""
    out = np.zeros_like(a)
    ax, ay = _columns(a), _columns(a)
    bx, by = _columns(b), _columns(b)
    inside, moment = np.zeros(LANES), np.zeros(LANES)
    for start in range(0, len(ia), LANES):
        lanes = min(LANES, len(ia) - start)
        edges_a = _gather(a, ia[start : start + lanes], ax, ay)
        edges_b = _gather(b, ib[start : start + lanes], bx, by)
        for i in range(edges_a):
            inside[:] = 0.0
            moment[:] = 0.0
            for j in range(edges_b):
                for p in range(lanes):
                    dx, dy = ax[i + 1, p] - ax[i, p], ay[i + 1, p] - ay[i, p]
                    x0, y0 = bx[j, p] - ax[i, p], by[j, p] - ay[i, p]
                    x1, y1 = bx[j + 1, p] - ax[i, p], by[j + 1, p] - ay[i, p]
                    s0, s1 = dx * y0 - dy * x0, dx * y1 - dy * x1
                    jump = (0.5 if s0 > 0.0 else -0.5 if s0 < 0.0 else 0.0) - (
                        0.5 if s1 > 0.0 else -0.5 if s1 < 0.0 else 0.0
                    )
                    along = s0 * (dx * x1 + dy * y1) - s1 * (dx * x0 + dy * y0)
                    t = along / ((s0 - s1) * (dx * dx + dy * dy))
                    t = t if t > 0.0 else 0.0  # Also catches 0/0, where there is no jump.
                    t = t if t < 1.0 else 1.0
                    inside[p] += jump * (1.0 - t)
                    moment[p] += jump * (1.0 - t * t) * 0.5
            # The closing edge leaves from the last vertex, past any padding.
            first, second = (i, i + 1) if i + 1 < edges_a else (a.shape[1] - 1, 0)
            for p in range(lanes):
                ring, shared, own = ia[start + p], grad_shared[start + p], grad_own[start + p]
                dx, dy = ax[i + 1, p] - ax[i, p], ay[i + 1, p] - ay[i, p]
                at_first = shared * (inside[p] - moment[p]) + 0.5 * own
                at_second = shared * moment[p] + 0.5 * own
                out[ring, first, 0] += at_first * dy
                out[ring, first, 1] -= at_first * dx
                out[ring, second, 0] += at_second * dy
                out[ring, second, 1] -= at_second * dx
    return out
