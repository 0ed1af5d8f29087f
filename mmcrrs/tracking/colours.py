"""What an object looks like: the colours of its upper and lower half."""

import numpy as np

from ..geometry.jit import kernel

LEVELS = 6
BINS = 2 * LEVELS**3
# Each polygon is sampled on a grid of this many rows and columns, whatever its size.
GRID = 20


@kernel
def _fill(out: np.ndarray, image: np.ndarray, polygons: np.ndarray) -> None:
    height, width = image.shape[:2]
    # Levels are even in the root of the brightness, as most clothes are dark.
    level = (np.sqrt(np.arange(256) / 256) * LEVELS).astype(np.int64)
    for index, ring in enumerate(polygons):
        left, right = max(ring[:, 0].min(), 0), min(ring[:, 0].max(), width)
        top, bottom = max(ring[:, 1].min(), 0), min(ring[:, 1].max(), height)
        if left >= right or top >= bottom:
            continue
        xs = left + (np.arange(GRID) + 0.5) / GRID * (right - left)
        inside = np.zeros(GRID, np.bool_)
        for row in range(GRID):
            y = top + (row + 0.5) / GRID * (bottom - top)
            inside[:] = False
            for i in range(len(ring)):
                x0, y0, x1, y1 = ring[i - 1, 0], ring[i - 1, 1], ring[i, 0], ring[i, 1]
                if (y0 > y) != (y1 > y):
                    edge = x0 + (y - y0) / (y1 - y0) * (x1 - x0)
                    for column in range(GRID):
                        inside[column] ^= xs[column] > edge
            for column in range(GRID):
                if inside[column]:
                    slot = 2 * row // GRID
                    for channel in range(3):
                        slot = slot * LEVELS + level[image[int(y), int(xs[column]), channel]]
                    out[index, slot] += 1
        out[index] = np.sqrt(out[index] / max(out[index].sum(), 1))


def histograms(image: np.ndarray | None, polygons: np.ndarray) -> np.ndarray:
    """The roots (n, BINS) of each colour's share of polygons (n, V, 2). With no image, (n, 0).

    The dot product of two is their likeness, from 0 to 1.
    """
    out = np.zeros((len(polygons), 0 if image is None else BINS), np.float32)
    if image is not None:
        _fill(out, np.ascontiguousarray(image), polygons)
    return out
