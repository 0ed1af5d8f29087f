"""Moved to `mmcrrs.likeness`."""

from ..likeness import file_digest  # noqa: F401
