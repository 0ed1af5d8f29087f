"""Writing settings as a config file that needs no other file."""

import keyword
import math
import textwrap
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ..compat.checkpoint_saving import to_plain
from ..files import write_text

Settings = dict[str, Any]
WIDTH = 100


def _is_name(key: object) -> bool:
    return isinstance(key, str) and key.isidentifier() and not keyword.iskeyword(key)


def _source(value: Any, indent: int = 0) -> str:
    if isinstance(value, str):
        # MMEngine expands `{{ ... }}` in a config's text, even inside a string.
        return repr(value).replace('{', r'\x7b')
    if isinstance(value, float) and not math.isfinite(value):
        return f"float('{value}')"
    inner = indent + 4
    if isinstance(value, dict) and all(map(_is_name, value)):
        ends, items = ('dict(', ')'), [f'{k}={_source(v, inner)}' for k, v in value.items()]
    elif isinstance(value, dict):
        ends, items = ('{', '}'), [f'{_source(k)}: {_source(v, inner)}' for k, v in value.items()]
    elif isinstance(value, list | tuple):
        ends = ('[', ']') if isinstance(value, list) else ('(', ')')
        items = [_source(item, inner) for item in value]
    else:
        return repr(value)
    line = ', '.join(items) + ',' * (isinstance(value, tuple) and len(value) == 1)
    if '\n' not in line and indent + len(line) < WIDTH - 24:
        return line.join(ends)
    numbers = not isinstance(value, dict) and all(isinstance(item, int) for item in value)
    lines = textwrap.wrap(f'{line},', WIDTH - inner) if numbers else [f'{i},' for i in items]
    return ''.join([*(f'\n{" " * inner}{text}' for text in lines), '\n', ' ' * indent]).join(ends)


def write_config(path: Path, settings: Mapping[str, Any], comment: str = '') -> None:
    """Write a config that loads back as `settings`. `Config.dump` would not protect its strings."""
    lines = [f'# {line}' for line in comment.splitlines()]
    lines += [f'{key} = {_source(value)}' for key, value in to_plain(settings).items()]
    write_text(path, '\n'.join(lines) + '\n')


def changed_keys(old: Any, new: Any, key: str = '') -> Iterator[str]:
    """The dotted keys at which two nests of settings differ."""
    if isinstance(old, dict) and isinstance(new, dict):
        for name in {**old, **new}:
            yield from changed_keys(old.get(name, ...), new.get(name, ...), f'{key}.{name}')
    elif old != new:
        yield key.lstrip('.')
