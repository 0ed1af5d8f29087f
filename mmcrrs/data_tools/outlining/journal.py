"""Results on disk as they come, so that a killed run loses one image and memory stays flat."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from ...files import sole_writer


class Journal:
    """JSON values by key, a line each. A key should stand for all that its value depends on."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._offsets, end = file, dict[str, int](), 0
        file.seek(0)
        with suppress(ValueError):  # The last line may have been cut short.
            for line in file:
                key = json.loads(line[: line.index(b'\n')])[0]
                self._offsets[key], end = end, end + len(line)
        file.truncate(end)

    def __contains__(self, key: str) -> bool:
        return key in self._offsets

    def __getitem__(self, key: str) -> Any:
        self._file.seek(self._offsets[key])
        return json.loads(self._file.readline())[1]

    def __setitem__(self, key: str, value: Any) -> None:
        self._offsets[key] = self._file.seek(0, 2)
        self._file.write(json.dumps([key, value], separators=(',', ':')).encode() + b'\n')
        self._file.flush()


@contextmanager
def journal_for(out: Path) -> Iterator[Journal]:
    """The journal of an output file. It is removed once the block has succeeded."""
    path = out.with_name(f'.{out.name}.progress')
    with sole_writer(out):
        try:
            with open(path, 'a+b') as file:
                yield Journal(file)
            path.unlink()
        finally:
            with suppress(OSError):
                if not path.stat().st_size:
                    path.unlink()
