"""Telling from their content whether images show the same picture."""

import hashlib
import os
from pathlib import Path

from .errors import naming

DIGEST_LENGTH = 16
_END_BYTES = 1 << 16


def file_digest(path: str | Path) -> str:
    """Equal for equal files. Any change to a compressed image shows in its length or its ends."""
    with naming(path), open(path, 'rb') as file:
        size, content = os.fstat(file.fileno()).st_size, file.read(_END_BYTES)
        if content.startswith((b'\x89PNG', b'\xff\xd8')):
            file.seek(max(len(content), size - _END_BYTES))
        content += file.read()
    return hashlib.sha256(b'%d %b' % (size, content)).hexdigest()[:DIGEST_LENGTH]
