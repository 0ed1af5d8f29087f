"""Importing MMDetection without two slow libraries, which it loads whenever they are installed."""

import importlib
import sys

from .mmcv_ops import has_compiled_ops

# It uses them only for language models, which need compiled operators, and for tracking plots.
_OPTIONAL = ('transformers', 'seaborn')
_PARTS = ('utils', 'datasets', 'models', 'engine', 'evaluation', 'visualization')


def import_mmdet() -> None:
    """With mmcv-lite, let it find neither. Both can be imported as usual afterwards."""
    hidden = [] if has_compiled_ops() else [name for name in _OPTIONAL if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        for part in _PARTS:
            importlib.import_module(f'mmdet.{part}')
    finally:
        for name in hidden:
            del sys.modules[name]
