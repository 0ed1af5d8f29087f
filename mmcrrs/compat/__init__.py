"""Every remedy for the upstream stack. This must be imported before anything from MMDetection."""

from .mmcv_ops import provide_ops
from .noise import silence_known_warnings

silence_known_warnings()
provide_ops()

from .checkpoint_loading import load_checkpoint, register_loaders  # noqa: E402

register_loaders()

__all__ = ['load_checkpoint']
