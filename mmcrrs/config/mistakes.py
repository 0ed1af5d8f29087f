"""Telling a misspelt type or setting in a config from a bug."""

import inspect
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from mmengine import Registry
from torch.utils.data import DataLoader

from ..errors import InputError

_OPEN_ENDED = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


def _arguments(kind: Any) -> tuple[set[str], set[str]]:
    """The names that a class takes, with those that it passes on, and the names that it needs."""
    makers = [vars(c)['__init__'] for c in getattr(kind, '__mro__', ()) if '__init__' in vars(c)]
    taken: set[str] = set()
    needed: set[str] | None = None
    for maker in makers or [kind]:
        parameters = inspect.signature(maker).parameters.values()
        named = [p for p in parameters if p.kind not in _OPEN_ENDED and p.name != 'self']
        taken.update(p.name for p in named)
        if needed is None:
            needed = {p.name for p in named if p.default is p.empty}
        if not any(p.kind is p.VAR_KEYWORD for p in parameters):
            break
    return taken, needed or set()


def _mistake(registry: Registry, cfg: Mapping[str, Any], defaults: Mapping[str, Any]) -> str | None:
    name = cfg.get('type')
    if not isinstance(name, str):
        return None
    with registry.switch_scope_and_registry(cfg.get('_scope_')) as scoped:
        kind = scoped.get(name)
    if kind is None:
        return f'{name} is not in the {registry.name} registry'
    taken, needed = _arguments(kind)
    if unknown := [key for key in cfg if key not in (*taken, 'type', '_scope_')]:
        return f'{name} got an unexpected keyword argument {unknown[0]!r}'
    if missing := sorted(needed - {*cfg, *defaults}):
        return f'{name} needs the setting {missing[0]!r}'
    return None


def _failed_builds(error: Exception) -> list[tuple[Registry, dict[str, Any], Mapping[str, Any]]]:
    """The `Registry.build` calls that an error has passed through, from the outermost."""
    builds, scope = [], None
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if frame.f_code is Registry.build.__code__:
            call = frame.f_locals
            if isinstance(cfg := call['cfg'], Mapping):
                scope = cfg.get('_scope_') or scope  # A part's scope holds for its own parts.
                defaults = call['kwargs'].get('default_args') or next(iter(call['args']), None)
                builds.append((call['self'], dict(cfg, _scope_=scope), defaults or {}))
    return builds


def check_loader(loader: Mapping[str, Any], source: object) -> None:
    """Refuse a misspelt setting of a data loader, which is built without a registry."""
    taken = {*_arguments(DataLoader)[0], 'num_batch_per_epoch', '_scope_'}
    if unknown := [key for key in loader if key not in taken]:
        raise InputError(f'{source}: a loader got an unexpected keyword argument {unknown[0]!r}')


@contextmanager
def naming_mistakes(source: object) -> Iterator[None]:
    """Where building a part fails and its settings show why, raise an `InputError` that says so.

    Any other error keeps its traceback.
    """
    try:
        yield
    except (KeyError, TypeError) as error:
        for build in reversed(_failed_builds(error)):
            if mistake := _mistake(*build):
                raise InputError(f'{source}: {mistake}') from error
        raise
