"""Importing OpenMMLab without the slow libraries that it loads for parts that are seldom used."""

import builtins
import importlib
import sys
from collections.abc import Callable
from importlib.util import resolve_name
from types import ModuleType
from typing import Any

from .mmcv_ops import has_compiled_ops

# They serve language models, which need compiled operators, tracking plots, and one optimiser.
_OPTIONAL = ('transformers', 'seaborn')
# Upstream only calls what it takes from these, so each can wait for its first call.
_CALLED = (
    'scipy.optimize',
    'scipy.sparse',
    'scipy.sparse.csgraph',
    'mmdet.utils.mot_error_visualize',
)
# So can sharded training. Each of its modules also has a registry, which imports it when asked.
_SHARDING = {
    'mmengine.optim.optimizer.zero_optimizer': 'OPTIMIZERS',
    'mmengine.model.wrappers.fully_sharded_distributed': 'MODEL_WRAPPERS',
    'mmengine._strategy.fsdp': 'STRATEGIES',
}
_IMPORT = builtins.__import__
MMDET_PARTS = tuple(
    f'mmdet.{part}'
    for part in ('utils', 'datasets', 'models', 'engine', 'evaluation', 'visualization')
)


class _Deferred(ModuleType):
    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith('__'):  # `inspect` and `pickle` probe every loaded module.
            raise AttributeError(name)

        def call(*args: Any, **kwargs: Any) -> Any:
            return getattr(importlib.import_module(self.__name__), name)(*args, **kwargs)

        return call


def _deferring(
    name: str, scope: Any = None, own: Any = None, fromlist: Any = (), level: int = 0
) -> Any:
    """`__import__`, but for OpenMMLab's own `from ... import` of those modules."""
    package = (scope or {}).get('__package__') or ''
    if fromlist and package.startswith(('mmdet', 'mmengine')):
        whole = resolve_name('.' * level + name, package)
        if whole in (*_CALLED, *_SHARDING) and whole not in sys.modules:
            return _Deferred(whole)
    return _IMPORT(name, scope, own, fromlist, level)


def import_quickly(*modules: str) -> None:
    """With mmcv-lite, leave those libraries out. All can be imported as usual afterwards."""
    stock, is_lite = builtins.__import__, not has_compiled_ops()
    hidden = [name for name in _OPTIONAL if is_lite and name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    builtins.__import__ = _deferring if is_lite else stock  # type: ignore[assignment]
    try:
        for module in modules:
            importlib.import_module(module)
    finally:
        builtins.__import__ = stock
        for name in hidden:
            del sys.modules[name]


def register_sharding() -> None:
    """Make the registries import what `import_quickly` has left out, once they are asked."""
    for package in ('mmengine', 'mmdet'):
        registries = importlib.import_module(f'{package}.registry')
        for module, name in _SHARDING.items():
            if (registry := getattr(registries, name, None)) is not None:
                registry._locations = [*registry._locations, module]
                registry._imported = False
