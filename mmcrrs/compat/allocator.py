"""Keeps freed memory for the next image.

glibc hands large blocks back to the system at once, and each page of the next one then faults.
"""

import ctypes
import os
import sys

# Each of `mallopt`'s parameters, with its variable and its value: blocks up to 32 MB, which is the
# most that it takes, come from the heap, and 256 MB of that may lie idle.
_SETTINGS = {-3: ('MALLOC_MMAP_THRESHOLD_', 32 << 20), -1: ('MALLOC_TRIM_THRESHOLD_', 256 << 20)}


def keep_freed_memory() -> None:
    """Unless the user has tuned the allocator."""
    tuned = any(name in os.environ for name, _ in _SETTINGS.values())
    if sys.platform == 'linux' and not tuned and hasattr(libc := ctypes.CDLL(None), 'mallopt'):
        for parameter, (_, value) in _SETTINGS.items():
            libc.mallopt(parameter, value)
