"""Decoding a JPEG file whole or not at all. OpenCV would fill in lost pixels unasked.

libjpeg reports only the first thing that it dislikes. That is often harmless, as webcams leave
stray bytes in whole files, so a complaint can neither condemn a file nor clear the rest of it.
"""

import re
from collections.abc import Iterator
from contextlib import suppress

import cv2
import numpy as np
import simplejpeg

from .errors import InputError

# Many bytes left over after the last pixel mean that those before them were misread.
_DAMAGE = re.compile(r'Premature end|Corrupt JPEG data: (?!\d{1,2} extraneous)')
_MARKER = re.compile(rb'\xff[\x01-\xfe]')
_END, _SCAN, _RESTARTS = b'\xff\xd9', 0xDA, range(0xD0, 0xD8)
# The pixels' own data can end in a few zeros. So many of them are padding.
_OWN_ZEROS, _PADDING = 4, 100


def _pieces(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Each marker with its segment, and the pixel data that follows it. Stray bytes are left."""
    found = _MARKER.search(data)
    while found:
        start, end, code = *found.span(), found[0][1]
        if found[0] == _END:
            yield _END, b''
            return
        if code != 0xD8 and code not in _RESTARTS:
            end += int.from_bytes(data[end : end + 2], 'big')
        found = _MARKER.search(data, end)
        has_pixels = code == _SCAN or code in _RESTARTS
        yield data[start:end], data[end : found.start() if found else None] if has_pixels else b''


def _rebuilt(data: bytes, filler: bytes = b'') -> bytes:
    """Without stray bytes between its segments, and with `filler` after each run of pixel data."""
    return b''.join(
        segment + (pixels and pixels.rstrip(b'\xff') + filler) for segment, pixels in _pieces(data)
    )


def _unpadded(data: bytes) -> bytes:
    """Cameras fill their buffer with zeros before the end marker."""
    if not data.endswith(bytes(_PADDING) + _END):
        return data
    return data.removesuffix(_END).rstrip(b'\0') + bytes(_OWN_ZEROS) + _END


def _strictly(data: bytes) -> np.ndarray | str:
    """The pixels, or libjpeg's first complaint."""
    try:
        return simplejpeg.decode_jpeg(data, 'BGR')
    except ValueError as error:
        return str(error)


def _leniently(data: bytes) -> np.ndarray | None:
    flags = cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION
    with suppress(cv2.error):
        return cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    return None


def _has_gap(data: bytes) -> bool:
    """Whether the end marker is missing, or the restart markers do not count on."""
    expected, code = 0, 0
    for segment, _ in _pieces(data):
        if (code := segment[1]) in _RESTARTS and code != _RESTARTS[expected % 8]:
            return True
        expected = expected + 1 if code in _RESTARTS else 0
    return code != _END[1]


def decode_jpeg(data: bytes) -> np.ndarray | None:
    """BGR pixels (H, W, 3), or None if nothing can decode them."""
    if isinstance(result := _strictly(data), str):
        result = _strictly(data := _rebuilt(data))
    if isinstance(result, str):
        result = _strictly(data := _unpadded(data))
    if not isinstance(result, str):
        return result
    if _DAMAGE.search(result):
        raise InputError(f'the image is damaged or truncated: {result}')
    if (pixels := _leniently(data)) is None:
        return None
    # Only a decoder that has run out of data reads what follows it.
    probed = _leniently(_rebuilt(data, b'\x5a' * 16))
    if _has_gap(data) or probed is None or not np.array_equal(pixels, probed):
        raise InputError('the image is damaged or truncated: some of its pixels are missing')
    return pixels
