"""Settings as the text of a config file that loads back as the same values."""

import math
import os
from collections.abc import Mapping
from keyword import kwlist
from pathlib import Path
from typing import Any

import numpy as np
from mmengine import Config

from ..files import write_text

WIDTH = 100


class Code(str):
    """Text that goes into a config as it is. Every other string becomes a literal."""


def _is_name(key: object) -> bool:
    return isinstance(key, str) and key.isidentifier() and key.isascii() and key not in kwlist


def _literal(value: Any) -> str:
    if isinstance(value, Code):
        return value
    if isinstance(value, str | os.PathLike):
        # MMEngine expands `{{ fileDirname }}` and the like in a file's text, even inside a string.
        return repr(str(os.fspath(value))).replace('{{', r'{\x7b')
    if isinstance(value, float) and not math.isfinite(value):
        return f"float('{value}')"
    return repr(value)


def _source(value: Any, indent: int = 0, taken: int = 0) -> str:
    """Python for a value: on one line if it fits after `taken` columns, else one item a line."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, Mapping) and all(map(_is_name, value)):
        start, end, items = 'dict(', ')', [(f'{key}=', item) for key, item in value.items()]
    elif isinstance(value, Mapping):
        start, end, items = '{', '}', [(f'{_source(k)}: ', item) for k, item in value.items()]
    elif isinstance(value, list | tuple):
        start, end = '[]' if isinstance(value, list) else '()'
        items = [('', item) for item in value]
    else:
        return _literal(value)
    inner = indent + 4
    parts = [key + _source(item, inner, len(key) + 1) for key, item in items]
    line = ', '.join(parts)
    flat = start + line + (',' if start == '(' and len(parts) == 1 else '') + end
    if '\n' not in line and indent + taken + len(flat) <= WIDTH:
        return flat
    lines: list[str] = []
    for part in parts:  # Short items share a line.
        if lines and '\n' not in line and inner + len(lines[-1]) + len(part) + 2 <= WIDTH:
            lines[-1] += f' {part},'
        else:
            lines.append(f'{part},')
    return '\n'.join([start, *(' ' * inner + text for text in lines), ' ' * indent + end])


def assignment(name: str, value: Any) -> str:
    """One statement of a config."""
    return f'{name} = {_source(value, 0, len(name) + 3)}'


def config_text(settings: Mapping[str, Any], comment: str = '') -> str:
    """A whole config, which needs no other file."""
    lines = [f'# {line}' for line in comment.splitlines()]
    return '\n'.join([*lines, *(assignment(*item) for item in settings.items())]) + '\n'


def write_config(path: Path, settings: Mapping[str, Any], comment: str = '') -> None:
    """Write `config_text` to a file."""
    write_text(path, config_text(settings, comment))


class WritableConfig(Config):
    """A config that dumps itself by `config_text`. MMEngine's dump does not protect its strings."""

    @classmethod
    def of(cls, cfg: Config) -> 'WritableConfig':
        writable = cls.__new__(cls)
        writable.__setstate__(cfg.__getstate__())
        return writable

    @property
    def pretty_text(self) -> str:
        return config_text(self.to_dict())
