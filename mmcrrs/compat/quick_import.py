"""Importing OpenMMLab without the slow libraries that it loads for parts that are seldom used."""

import importlib
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

from .mmcv_ops import has_compiled_ops

# They serve language models, which need compiled operators, tracking plots, and one optimiser.
_OPTIONAL = ('transformers', 'seaborn')
# Sharded training's modules, each with the registry that is to import it when asked.
_SHARDING = {
    'mmengine.optim.optimizer.zero_optimizer': 'OPTIMIZERS',
    'mmengine.model.wrappers.fully_sharded_distributed': 'MODEL_WRAPPERS',
    'mmengine._strategy.fsdp': 'STRATEGIES',
}
# Upstream's modules, each with what it imports only to call it. That can wait for the first call.
_CALLED = {
    'mmdet.evaluation.metrics.crowdhuman_metric': ('scipy.sparse', 'scipy.sparse.csgraph'),
    'mmdet.models.task_modules.assigners.hungarian_assigner': ('scipy.optimize',),
    'mmdet.models.task_modules.assigners.topk_hungarian_assigner': ('scipy.optimize',),
    'mmdet.models.task_modules.tracking.aflink': ('scipy.optimize',),
    'mmdet.utils': ('mmdet.utils.mot_error_visualize',),
    **{module.rpartition('.')[0]: (module,) for module in _SHARDING},
}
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


@contextmanager
def _standing_in(modules: Mapping[str, Any]) -> Iterator[None]:
    """Inside the block, importing one of these gives its stand-in, unless it is loaded already."""
    absent = {name: module for name, module in modules.items() if name not in sys.modules}
    sys.modules.update(absent)
    try:
        yield
    finally:
        for name in absent:
            del sys.modules[name]


class _DeferringLoader(SourceFileLoader):
    """Loads the modules of `_CALLED`. Any other library that imports SciPy gets the real one."""

    @classmethod
    def find_spec(
        cls, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in _CALLED else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = cls(name, spec.loader.path)
        return spec

    def exec_module(self, module: ModuleType) -> None:
        with _standing_in({name: _Deferred(name) for name in _CALLED[self.name]}):
            super().exec_module(module)


def import_quickly(*modules: str) -> None:
    """With mmcv-lite, leave those libraries out. All can be imported as usual afterwards."""
    with ExitStack() as stack:
        if not has_compiled_ops():
            stack.enter_context(_standing_in(dict.fromkeys(_OPTIONAL)))
            sys.meta_path.insert(0, _DeferringLoader)
            stack.callback(sys.meta_path.remove, _DeferringLoader)
        for module in modules:
            importlib.import_module(module)


def register_sharding() -> None:
    """Make the registries import what `import_quickly` has left out, once they are asked."""
    for package in ('mmengine', 'mmdet'):
        registries = importlib.import_module(f'{package}.registry')
        for module, name in _SHARDING.items():
            if (registry := getattr(registries, name, None)) is not None:
                registry._locations = [*registry._locations, module]
                registry._imported = False
