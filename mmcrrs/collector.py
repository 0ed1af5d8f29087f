"""Sparing Python's garbage collector work that finds nothing."""

import atexit
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

# Whether the program has frozen objects of its own. Asking walks through them all.
_has_frozen = False


@contextmanager
def collector_paused(lasting: bool = False) -> Iterator[None]:
    """Parsing and importing make millions of small objects and hardly any garbage in cycles.

    Args:
        lasting: they will stay, so they go straight to the generation that is seldom scanned.
    """
    global _has_frozen
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if lasting and not (_has_frozen := _has_frozen or bool(gc.get_freeze_count())):
            gc.freeze()
            gc.unfreeze()
        if was_enabled:
            gc.enable()


@atexit.register
def _thaw_for_triton() -> None:
    """At exit, Triton's bindings list every object of theirs that is still there."""
    if 'triton' in sys.modules:
        gc.unfreeze()
