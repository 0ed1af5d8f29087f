"""Whether a video file is whole, by its container's own structure."""

import struct
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

_MATROSKA_SEGMENT, _MATROSKA_CLUSTER = 0x18538067, 0x1F43B675
_ASF_INDEX = bytes.fromhex('90080033')  # How the id of a Simple Index Object starts.


def _read_at(file: BinaryIO, position: int, count: int) -> bytes:
    file.seek(position)
    return file.read(count).ljust(count, b'\0')


def _mp4_is_whole(file: BinaryIO, size: int) -> bool:
    position, previous, fragmented = 0, b'', False
    while position < size:
        length, kind, long_length = struct.unpack('>I4sQ', _read_at(file, position, 16))
        length = {0: size - position, 1: long_length}.get(length, length)
        if not kind.strip().isalnum() or not 8 <= length <= size - position:
            # Some cameras append data of their own to a finished file.
            return not fragmented and kind not in (b'mdat', b'moov', b'moof')
        position, previous, fragmented = position + length, kind, fragmented or kind == b'moof'
    return previous != b'moof'


def _matroska_is_whole(file: BinaryIO, size: int) -> bool:
    position, end = 0, size
    while position < end:
        # An id and then a length, each with as many leading zero bits as it has further bytes.
        header = _read_at(file, position, 18)
        id_bytes = 9 - header[0].bit_length()
        length_bytes = 9 - header[id_bytes].bit_length()
        if id_bytes > 4 or length_bytes > 8:
            return False
        kind, unknown = int.from_bytes(header[:id_bytes], 'big'), 2 ** (7 * length_bytes) - 1
        length = int.from_bytes(header[id_bytes:][:length_bytes], 'big') & unknown
        position += id_bytes + length_bytes
        if length == unknown:  # A live recording, which could not go back to state it.
            continue
        if position + length > end:
            return False
        if kind == _MATROSKA_SEGMENT:
            end = position + length
        elif kind != _MATROSKA_CLUSTER:
            position += length
    return position == end


def _avi_is_whole(file: BinaryIO, size: int) -> bool:
    position, end = 0, 0
    while position < size:
        kind, length = struct.unpack('<4sI', _read_at(file, position, 8))
        if position >= end > 0 and kind != b'RIFF':  # Padding after the last part.
            return True
        if kind == b'RIFF' and length not in (0, 2**32 - 1):  # Unstated when written to a pipe.
            end = position + 8 + length
        if kind in (b'RIFF', b'LIST'):
            position += 12
        elif kind.strip().isalnum() and position + 8 + length <= size:
            position += 8 + length + length % 2
        else:
            return False
    return end <= size


def _asf_is_whole(file: BinaryIO, size: int) -> bool:
    (header,) = struct.unpack('<16xQ', _read_at(file, 0, 24))
    data, packets = struct.unpack('<16xQ16xQ', _read_at(file, min(header, size), 48))
    if header + data > size:
        return False
    if not 0 < packets <= data - 50:  # Unstated in a broadcast.
        return True
    guid, index = struct.unpack('<16sQ', _read_at(file, header + data, 24))
    if guid.startswith(_ASF_INDEX) and header + data + index > size:
        return False
    starts = range(header + 50, header + data, (data - 50) // packets)
    return all(any(_read_at(file, start, 8)) for start in starts)


def _program_stream_is_whole(file: BinaryIO, size: int) -> bool:
    position = 0
    while position < size:
        header = _read_at(file, position, 24)
        if header.startswith(bytes(20) + b'\0\0\1') or header[: size - position] == bytes(20):
            position += 20  # A Video CD pads its sound.
        elif not header.startswith(b'\0\0\1'):
            return False
        elif header[3] == 0xB9:  # The end code, which only padding follows.
            return True
        elif header[3] == 0xBA:  # A pack header, of MPEG-2 or of MPEG-1.
            position += 14 + header[13] % 8 if header[4] >> 6 else 12
        else:
            position += 6 + int.from_bytes(header[4:6], 'big')
    return position == size


def _transport_stream_is_whole(file: BinaryIO, size: int) -> bool:
    """Whether every packet has its sync byte, counting from the end: a capture starts anywhere."""

    def in_step(length: int, sync_at: int) -> bool:
        file.seek(size % length + sync_at)
        blocks = iter(lambda: file.read(length * 4096), b'')
        return all(set(block[::length]) == {0x47} for block in blocks)

    return in_step(188, 0) or in_step(192, 4) or in_step(204, 0)


# FFmpeg takes a cut for the end and skips a broken part, so the lengths that a file states are
# checked here. Its frame count and duration are no guide: edits, pauses and sound change them.
_IS_WHOLE: dict[str, Callable[[BinaryIO, int], bool]] = {
    'mov': _mp4_is_whole,
    'matroska': _matroska_is_whole,
    'avi': _avi_is_whole,
    'asf': _asf_is_whole,
    'mpeg': _program_stream_is_whole,
    'mpegts': _transport_stream_is_whole,
}


def is_whole(path: Path, format_names: str) -> bool:
    check = _IS_WHOLE.get(format_names.partition(',')[0])
    with path.open('rb') as file:
        return check is None or check(file, path.stat().st_size)
