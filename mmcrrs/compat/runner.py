"""MMEngine's runner, mended for CPUs, for today's torch and for runs that get killed."""

import os
from collections import Counter
from pathlib import Path
from typing import Any

import torch
from mmdet.engine import YOLOXModeSwitchHook
from mmengine.device import get_device
from mmengine.dist import is_distributed, master_only
from mmengine.model import BaseTTAModel, MMDistributedDataParallel
from mmengine.runner import Runner
from torch import nn
from torch.utils.data import DataLoader

from ..errors import InputError
from ..files import atomic_path
from .checkpoint_saving import make_portable
from .device import check_device
from .launchers import launching
from .noise import is_news
from .overflow import OverflowHook
from .workers import mend_workers, start_method

# The settings of MMEngine's schedulers that count steps, `milestones` aside.
STEP_KEYS = ('begin', 'end', 'T_max', 'step_size', 'total_steps')
# How many runners this process has started in each second.
_STARTS: Counter[str] = Counter()


def _bounds(scheduler: dict[str, Any]) -> list[Any]:
    return [*(scheduler.get(key) for key in STEP_KEYS), *scheduler.get('milestones', ())]


def whole_steps(scheduler: dict[str, Any], epoch_length: int) -> dict[str, Any]:
    """A scheduler's config with its bounds rounded to the steps that it counts.

    Given fractions, the stock schedulers truncate some bounds and not others, and the quadratic
    warm-up overshoots the learning rate.
    """
    scheduler = dict(scheduler)
    unit = 1
    if not any(isinstance(value, float) for value in _bounds(scheduler)):
        return scheduler
    if scheduler.pop('convert_to_iter_based', False):
        scheduler['by_epoch'], unit = False, epoch_length
    for key in STEP_KEYS:
        if scheduler.get(key) is not None:
            scheduler[key] = round(scheduler[key] * unit)
    if 'milestones' in scheduler:
        scheduler['milestones'] = [round(step * unit) for step in scheduler['milestones']]
    return scheduler


def _is_too_short(stage: dict[str, Any]) -> bool:
    """The stock runner raises on an empty stage, and a linear warm-up of one step never rises."""
    rises = stage.get('type') == 'LinearLR' and stage.get('end_factor', 1) == 1
    begin = stage.get('begin', 0)
    one_step = stage.get('end') == begin + 1 and not stage.get('convert_to_iter_based')
    return stage.get('end') == begin or (rises and one_step)


class CompatRunner(Runner):
    """Each method here replaces one stock behaviour, and says why."""

    def setup_env(self, env_cfg: dict[str, Any]) -> None:
        """Start ranks on a CPU too, and workers in the platform's way: the stock default is fork.

        Also make the timestamp unique. It names the logger and the visualiser, so two runners from
        the same second would share them, and the second would write to the first one's folder.
        """
        check_device()
        mp_cfg = {'mp_start_method': start_method(), **env_cfg.get('mp_cfg', {})}
        if self.distributed and not is_distributed():
            with launching(self.launcher, env_cfg.get('dist_cfg', {})) as dist_cfg:
                super().setup_env({**env_cfg, 'mp_cfg': mp_cfg, 'dist_cfg': dist_cfg})
        else:
            super().setup_env({**env_cfg, 'mp_cfg': mp_cfg})
        _STARTS[self.timestamp] += 1
        if (count := _STARTS[self.timestamp]) > 1:
            self._timestamp = f'{self.timestamp}_{count}'

    def set_randomness(
        self, seed: int | None, diff_rank_seed: bool = False, deterministic: bool = False
    ) -> None:
        """Give cuBLAS the setting without which a deterministic matrix product raises on CUDA."""
        if deterministic:
            os.environ.setdefault('CUBLAS_WORKSPACE_CONFIG', ':4096:8')
        super().set_randomness(seed, diff_rank_seed, deterministic)

    def build_dataloader(self, dataloader: Any, *args: Any, **kwargs: Any) -> DataLoader:
        """The stock workers can fail to start, run out of file descriptors and outlive a run."""
        loader = super().build_dataloader(dataloader, *args, **kwargs)
        if loader is not dataloader:
            mend_workers(loader)
        return loader

    def build_model(self, model: Any) -> nn.Module:
        """Refuse MMDetection's `--tta` by name. It would fail later, on the checkpoint's keys."""
        if isinstance(built := super().build_model(model), BaseTTAModel):
            raise InputError(
                f'test-time augmentation (--tta) is not supported, as {type(built).__name__} '
                'merges boxes and drops polygons. To look at each image in parts, use --views.'
            )
        return built

    def build_logger(self, *args: Any, **kwargs: Any) -> Any:
        """Keep upstream's notices to itself out of the log."""
        logger = super().build_logger(*args, **kwargs)
        logger.addFilter(is_news)
        return logger

    def wrap_model(self, model_wrapper_cfg: dict[str, Any] | None, model: nn.Module) -> nn.Module:
        """On a CPU, use the layout that its convolutions run fastest in, and no `device_ids`."""
        if get_device() != 'cpu':
            return super().wrap_model(model_wrapper_cfg, model)
        nn.Module.to(model, memory_format=torch.channels_last)  # type: ignore[call-overload]
        if not self.distributed:
            return super().wrap_model(model_wrapper_cfg, model)
        unused = self.cfg.get('find_unused_parameters', False)
        return MMDistributedDataParallel(
            module=model, broadcast_buffers=False, find_unused_parameters=unused
        )

    def register_default_hooks(self, hooks: dict[str, Any] | None = None) -> None:
        """Let a child config remove any default hook with `None`, and not only MMEngine's six.

        Also add the hook that every run in float16 needs.
        """
        stock = ('runtime_info', 'timer', 'sampler_seed', 'logger', 'param_scheduler', 'checkpoint')
        super().register_default_hooks(
            {name: hook for name, hook in (hooks or {}).items() if hook or name in stock}
        )
        self.register_hook(OverflowHook())

    def register_hook(self, hook: Any, priority: Any = None) -> None:
        """`YOLOXModeSwitchHook` skips transforms by name, and would miss `CenteredAffine`."""
        super().register_hook(hook, priority)
        for added in self.hooks:
            if isinstance(added, YOLOXModeSwitchHook) and 'RandomAffine' in added.skip_type_keys:
                added.skip_type_keys = sorted({*added.skip_type_keys, 'CenteredAffine'})

    def _build_param_scheduler(self, scheduler: Any, optim_wrapper: Any) -> list[Any]:
        """Leave out a stage that a short run has shrunk to nothing."""
        stages = []
        for stage in scheduler if isinstance(scheduler, list | tuple) else [scheduler]:
            if isinstance(stage, dict):
                stage = whole_steps(stage, len(self.train_dataloader))
                if _is_too_short(stage):
                    continue
            stages.append(stage)
        return super()._build_param_scheduler(stages, optim_wrapper)

    def call_hook(self, fn_name: str, **kwargs: Any) -> None:
        """Once every hook has added to a checkpoint, reduce it to tensors and plain data."""
        super().call_hook(fn_name, **kwargs)
        if fn_name == 'before_save_checkpoint':
            make_portable(kwargs['checkpoint'])

    @master_only
    def save_checkpoint(self, out_dir: str, filename: str, *args: Any, **kwargs: Any) -> None:
        """Write under another name first: the stock write can leave half a file."""
        with atomic_path(Path(out_dir, filename)) as partial:
            super().save_checkpoint(str(partial.parent), partial.name, *args, **kwargs)
