"""A config as the tools load it, with the command line's changes."""

import difflib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from mmengine import Config, DictAction

from ..errors import InputError
from .data import set_data_root
from .pipelines import set_img_scale
from .schedule import set_max_epochs
from .shipped import find_shipped
from .switches import SWITCHES, is_ours

_SETTERS = dict(data_root=set_data_root, img_scale=set_img_scale, max_epochs=set_max_epochs)


def find_config(name: str | Path) -> Path:
    """A config by its path or, as mim finds them, by the end of a shipped one's path."""
    if not (path := Path(name) if Path(name).is_file() else find_shipped(name)):
        raise InputError(f'{name}: no such config file')
    return path


def parse_options(pairs: Iterable[str]) -> dict[str, Any]:
    """`--cfg-options`, with values read as MMEngine reads them."""
    options = {}
    for pair in pairs:
        key, equals, value = pair.partition('=')
        if not equals:
            raise InputError(f'--cfg-options takes KEY=VALUE, got {pair!r}')
        options[key] = DictAction._parse_iterable(value)
    return options


def _read(path: Path) -> Config:
    """A config is the user's own program, so whatever it raises is a mistake in it."""
    try:
        return Config.fromfile(str(path), lazy_import=False)
    except ImportError as error:
        while isinstance(cause := error.__cause__ or error.__context__, ImportError):
            error = cause  # MMEngine wraps it twice.
        raise InputError(f'{path}: {error}; is it on PYTHONPATH?') from error
    except Exception as error:
        raise InputError(f'{path}: {error}') from error


def load_config(
    path: str | Path,
    options: Mapping[str, Any] | None = None,
    *,
    work_dir: str | Path | None = None,
    data_root: str | Path | None = None,
    max_epochs: int | None = None,
) -> Config:
    """Read a config, and apply the dotted `options` and then the other arguments.

    The result keeps them as its `options`, to tell them from what the file states.
    """
    path, options = find_config(path), dict(options or {})
    cfg = _read(path)
    for key in {key.partition('.')[0] for key in options} - {*cfg, *SWITCHES}:
        if meant := difflib.get_close_matches(key, SWITCHES, 1, 0.7):
            raise InputError(f'--cfg-options: the config has no {key}; did you mean {meant[0]}?')
    try:
        for key in [] if is_ours(cfg) else options.keys() & _SETTERS.keys():
            _SETTERS[key](cfg, options[key])  # type: ignore[operator]
        cfg.merge_from_dict(options)
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f'--cfg-options: {error}') from error
    if data_root is not None:
        set_data_root(cfg, data_root)
    if max_epochs is not None:
        set_max_epochs(cfg, max_epochs)
    object.__setattr__(cfg, 'options', options)  # No setting, so no saved config has it.
    cfg.work_dir = str(work_dir or cfg.get('work_dir') or Path('work_dirs', path.stem))
    return cfg
