"""The entries of a JSON file of any size, one at a time."""

import json
import re
from collections.abc import Collection, Iterator
from typing import IO, Any

from ..errors import InputError

CHUNK = 1 << 20
MAX_ENTRY = 64 * CHUNK
_SPACE = re.compile(r'\s*')


class _Text:
    """A window on a file, which moves on as values are taken from it."""

    def __init__(self, file: IO[str]) -> None:
        self._file, self._text, self._place = file, '', 0
        self._decode = json.JSONDecoder().raw_decode

    def _more(self) -> bool:
        rest = self._text[self._place :]
        more = self._file.read(max(CHUNK, len(rest))) if len(rest) < MAX_ENTRY else ''
        self._text, self._place = rest + more, 0
        return bool(more)

    def peek(self) -> str:
        """The next character that is not white space, or none at the end."""
        while True:
            self._place = _SPACE.match(self._text, self._place).end()  # type: ignore[union-attr]
            if self._place < len(self._text) or not self._more():
                return self._text[self._place : self._place + 1]

    def take(self, marks: str) -> str:
        """The next character, which must be one of these."""
        if not (mark := self.peek()) or mark not in marks:
            near = self._text[self._place : self._place + 30]
            raise InputError(f'not valid JSON, or cut short: expected one of {marks} at {near!r}')
        self._place += 1
        return mark

    def value(self) -> Any:
        """The next value."""
        self.peek()
        if len(self._text) - self._place < 100:  # Or a number that the window cuts would pass.
            self._more()
        while True:
            try:
                value, self._place = self._decode(self._text, self._place)
                return value
            except json.JSONDecodeError as error:
                if not self._more():
                    near = error.doc[error.pos : error.pos + 30]
                    raise InputError(
                        f'not valid JSON, or cut short: {error.msg} at {near!r}'
                    ) from None

    def members(self, closing: str) -> Iterator[None]:
        """Stops before each member of a list or an object that has been opened."""
        if self.peek() == closing:
            self.take(closing)
            return
        yield
        while self.take(',' + closing) == ',':
            yield


def scan(file: IO[str], lists: Collection[str]) -> Iterator[tuple[str, Any]]:
    """Each key of a JSON object, with its value. One in `lists` comes once for each entry."""
    text = _Text(file)
    if text.take('{[') == '[':
        raise InputError('expected a COCO file with images and annotations, and got a plain list')
    for _ in text.members('}'):
        key = str(text.value())
        text.take(':')
        if key in lists:
            text.take('[')
            for _ in text.members(']'):
                yield key, text.value()
        else:
            yield key, text.value()
    if text.peek():
        raise InputError('not valid JSON: more follows its end')
