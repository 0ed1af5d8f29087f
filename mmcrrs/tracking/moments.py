"""Where polygons are, how large, and which way they are drawn out."""

import numpy as np

from ..geometry.jit import kernel

# `size` is the root of the area: one body size. `lean` is the long axis with its angle doubled, so
# that both ends count alike. It has a length of 0 for a disc, and of 1 for a needle.
MOMENTS = np.dtype([('x', float), ('y', float), ('size', float), ('lean', complex)])


@kernel
def fill_moments(out: np.ndarray, polygons: np.ndarray) -> None:
    """`moments`, for other kernels."""
    for index, ring in enumerate(polygons):
        own, origin = out[index], complex(ring[0, 0], ring[0, 1])
        area, first, second, spread = 0.0, 0j, 0j, 0.0
        for i in range(len(ring)):  # Sums over the triangles between the origin and each edge.
            a = complex(ring[i - 1, 0], ring[i - 1, 1]) - origin
            b = complex(ring[i, 0], ring[i, 1]) - origin
            part = (a.conjugate() * b).imag / 2
            area += part
            first += part * (a + b) / 3
            second += part * (a * a + a * b + b * b) / 6
            spread += part * (a.conjugate() * (a + b) + b.conjugate() * b).real / 6
        centre = first / area if area else 0j
        own.x, own.y, own.size = (origin + centre).real, (origin + centre).imag, abs(area) ** 0.5
        spread -= area * abs(centre) ** 2
        own.lean = (second - area * centre**2) / spread if spread else 0j


def moments(polygons: np.ndarray) -> np.ndarray:
    """The `MOMENTS` (n,) of polygons (n, V, 2)."""
    out = np.empty(len(polygons), MOMENTS)
    fill_moments(out, np.ascontiguousarray(polygons, float))
    return out
