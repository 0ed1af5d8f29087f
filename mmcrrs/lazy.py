"""Names that a module offers without importing them, so that prediction needs no torch."""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any


def on_first_use(package: str, modules: Mapping[str, str]) -> Callable[[str], Any]:
    """A module's `__getattr__`, given the module in `package` that defines each name."""

    def find(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f'{package} has no attribute {name!r}')
        return getattr(import_module(f'.{modules[name]}', package), name)

    return find
