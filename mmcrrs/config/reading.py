"""Making every reader of a config see its switches, by way of MMEngine's `Config` itself."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from mmengine import Config

from ..errors import InputError
from .shipped import CONFIG_DIR, find_shipped, shipped_base
from .switches import SPENT, finished, is_ours, overlay, stock_merge

_stock_init, _stock_update = Config.__init__, Config.merge_from_dict
_stock_base_path = Config._get_cfg_path
# A base's file name, the file to read in its place, and the configs that have asked for it.
_stand_in: ContextVar[tuple[str, Path, list[str]] | None] = ContextVar('stand_in', default=None)


@contextmanager
def replacing_base(name: str, path: Path) -> Iterator[list[str]]:
    """Read `path` in the place of any base with this file name. Yields the files that had one."""
    children: list[str] = []
    token = _stand_in.set((name, path, children))
    try:
        yield children
    finally:
        _stand_in.reset(token)


def _base_path(cfg_path: str, filename: str) -> tuple[str, str | None]:
    if cfg_path.startswith('mmcrrs::'):  # MMEngine would stamp a scope that breaks building.
        name = cfg_path.removeprefix('mmcrrs::')
        base = shipped_base(find_shipped(Path(name).name) or CONFIG_DIR / name)
        raise InputError(f'MMEngine cannot inherit from {cfg_path!r}: write _base_ = {base}')
    if (stand_in := _stand_in.get()) and os.path.basename(cfg_path) == stand_in[0]:
        stand_in[2].append(filename)
        return str(stand_in[1]), None
    return _stock_base_path(cfg_path, filename)


def _merge(a: Any, b: Any, allow_list_keys: bool = False) -> Any:
    """MMEngine calls this for each file and its bases, and again for each part of them."""
    if isinstance(a, Mapping) and isinstance(b, Mapping) and (is_ours(a) or is_ours(b)):
        return overlay(a, b, allow_list_keys)
    return stock_merge(a, b, allow_list_keys)


def _init(self: Config, cfg_dict: Any = None, *args: Any, **kwargs: Any) -> None:
    if kwargs.get('env_variables') is not None and is_ours(cfg_dict):  # Only `fromfile` gives them.
        if SPENT not in cfg_dict:  # It was read before its own `custom_imports` brought mmcrrs in.
            cfg_dict = Config._file2dict(kwargs['filename'], lazy_import=False)[0]
        cfg_dict = finished(cfg_dict)
    _stock_init(self, cfg_dict, *args, **kwargs)


def _update(self: Config, *args: Any, **kwargs: Any) -> None:
    _stock_update(self, *args, **kwargs)
    if SPENT in self:
        object.__setattr__(self, '_cfg_dict', finished(self._cfg_dict))


def install() -> None:
    """Change `Config` for this process. Configs that do not name mmcrrs are read as before."""
    Config._merge_a_into_b = staticmethod(_merge)
    Config._get_cfg_path = staticmethod(_base_path)
    Config.__init__, Config.merge_from_dict = _init, _update
