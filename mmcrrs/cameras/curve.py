"""The inverse of a function, as far as it rises. Few lens models have one in closed form."""

from collections.abc import Callable

import numpy as np

# A table this fine starts so close that a few steps along its chords reach rounding error.
_TABLE_SIZE = 2048
_STEPS = 3


class Curve:
    """A function of arrays, from 0 up to where it first stops rising or being a number.

    Attributes:
        end: that place, at most `limit`.
        top: the function's value there.
    """

    def __init__(self, function: Callable[[np.ndarray], np.ndarray], limit: float) -> None:
        self._function = function
        with np.errstate(all='ignore'):
            # Grids, as `polyroots` loses the small roots of a series whose last term is tiny.
            low, high = 0.0, limit
            for _ in range(2):
                grid = np.linspace(low, high, _TABLE_SIZE)
                last = int(np.append(np.diff(function(grid)) > 0, False).argmin())
                low, high = grid[max(last - 1, 0)], grid[min(last + 1, _TABLE_SIZE - 1)]
            self._xs = np.linspace(0, grid[last], _TABLE_SIZE)
            self._ys = function(self._xs)
            self._runs = np.nan_to_num(np.diff(self._xs) / np.diff(self._ys))
        self.end, self.top = float(self._xs[-1]), float(self._ys[-1])

    def inverse(self, y: np.ndarray) -> np.ndarray:
        """Where the function reaches `y`, or `end` if it never does."""
        y = np.minimum(y, self.top)
        cell = np.searchsorted(self._ys[1:-1], y)
        low, high, run = self._xs[cell], self._xs[cell + 1], self._runs[cell]
        x = low + (y - self._ys[cell]) * run
        for _ in range(_STEPS):
            x = np.clip(x + (y - self._function(x)) * run, low, high)
        return x
