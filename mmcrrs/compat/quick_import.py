"""Importing OpenMMLab without two slow libraries, which it loads whenever they are installed."""

import importlib
import sys

from .mmcv_ops import has_compiled_ops

# They serve language models, which need compiled operators, tracking plots, and one optimiser.
_OPTIONAL = ('transformers', 'seaborn')
MMDET_PARTS = tuple(
    f'mmdet.{part}'
    for part in ('utils', 'datasets', 'models', 'engine', 'evaluation', 'visualization')
)


def import_quickly(*modules: str) -> None:
    """With mmcv-lite, let these find neither. Both can be imported as usual afterwards."""
    hidden = [] if has_compiled_ops() else [name for name in _OPTIONAL if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        for module in modules:
            importlib.import_module(module)
    finally:
        for name in hidden:
            del sys.modules[name]
