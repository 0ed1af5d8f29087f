"""Every remedy for the upstream stack. This must be imported before anything from MMDetection."""

from .allocator import keep_freed_memory
from .openmp import keep_teams_whole, shorten_waits

shorten_waits()  # Before anything imports torch.
keep_freed_memory()

from .mmcv_ops import provide_ops  # noqa: E402
from .new_python import provide_find_loader  # noqa: E402
from .noise import silence_known_warnings  # noqa: E402
from .quick_import import MMDET_PARTS, import_quickly, register_sharding  # noqa: E402

silence_known_warnings()
provide_ops()
provide_find_loader()
import_quickly('mmengine.runner')

from .checkpoint_loading import load_checkpoint, register_loaders  # noqa: E402
from .device import choose_device  # noqa: E402
from .transforms import name_transforms  # noqa: E402

register_loaders()
choose_device()
import_quickly(*MMDET_PARTS)
register_sharding()
name_transforms()
keep_teams_whole()

__all__ = ['load_checkpoint']
