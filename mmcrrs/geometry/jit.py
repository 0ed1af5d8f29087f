"""The one way that this package compiles a function."""

from collections.abc import Callable
from typing import Any

import numba


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` on first use and keep the result on disk.

    Numba caches beside the source or, in a read-only install, in the user's cache folder.
    `error_model='numpy'` drops the check before each division, which would stop vectorisation.
    """
    try:
        return numba.njit(cache=True, nogil=True, error_model='numpy')(function)
    except RuntimeError:  # Neither folder is writable, so each process compiles for itself.
        return numba.njit(nogil=True, error_model='numpy')(function)
