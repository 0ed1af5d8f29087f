"""What MMEngine and MMCV call, and Python 3.14 has removed."""

import pkgutil
from importlib.util import find_spec
from typing import Any


def _find_loader(name: str) -> Any:
    """They only ask whether `mmcv._ext` has one. The placeholder for mmcv-lite does not."""
    spec = find_spec(name)
    return spec and spec.loader


def provide_find_loader() -> None:
    """Put `pkgutil.find_loader` back if it is gone."""
    vars(pkgutil).setdefault('find_loader', _find_loader)
