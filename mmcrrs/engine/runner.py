"""The runner that the configs name."""

import copy
import logging
from functools import cached_property, partial
from itertools import product
from pathlib import Path
from typing import Any

import torch
from mmdet.registry import RUNNERS
from mmengine import Config
from torch.utils.data import DataLoader

from ..checkpoints.format import inference_settings
from ..checkpoints.work_dir import holds_a_run, latest_checkpoint, write_new
from ..compat.runner import CompatRunner
from ..config.switches import apply_switches
from ..config.walking import nested_dicts
from ..config.writing import WritableConfig
from ..datasets.splits import Unscorable
from ..models.interfaces import Downloads
from . import keeping, loops, muon, views_loop  # noqa: F401  (They register their classes.)
from .best_views import BestViewsHook
from .checkpoint_checks import SameModelHook, check_resumable, check_weights
from .console import ConsoleFilter, ConsoleHook
from .folders import own_folder
from .hooks import bare_model
from .loaders import Loaders, with_labels_by_name
from .origin import Origin
from .pictures import PicturesHook
from .warm_start import warm_start


def _unpadded(loop: Any) -> Any:
    """A loop's config, with this project's kind of loop in the place of the stock one."""
    if isinstance(loop, dict) and loop.get('type') in ('ValLoop', 'TestLoop'):
        return dict(loop, type=f'Unpadded{loop["type"]}')
    return loop


@RUNNERS.register_module()
class PolygonRunner(CompatRunner):
    """Applies a config's switches, and stops a run whose parts do not fit together.

    It keeps each run's files apart, and never scores an image that the model was trained on.
    """

    _loaded: str | None = None  # A program can load a checkpoint that is not the config's.
    _resume: bool
    _load_from: str | None
    _work_dir: str
    _train_dataloader: Any
    _val_loop: Any

    @classmethod
    def from_cfg(cls, cfg: Config) -> 'PolygonRunner':
        cfg = copy.deepcopy(cfg if isinstance(cfg, Config) else Config(cfg))
        apply_switches(cfg)
        return super().from_cfg(WritableConfig.of(cfg))

    def build_logger(self, *args: Any, **kwargs: Any) -> Any:
        """The console gets the short account, unless `log_level` is 'DEBUG'."""
        logger = super().build_logger(*args, **kwargs)
        self._console = ConsoleFilter()
        for handler in logger.handlers:
            if not isinstance(handler, logging.FileHandler) and handler.level > logging.DEBUG:
                handler.addFilter(self._console)
        return logger

    def register_default_hooks(self, hooks: dict[str, Any] | None = None) -> None:
        super().register_default_hooks(hooks)
        self._same_model = SameModelHook()
        self.register_hook(self._same_model)
        self.register_hook(PicturesHook())
        self.register_hook(BestViewsHook(self._console))
        self.register_hook(ConsoleHook(self._console))

    def build_model(self, model: Any) -> torch.nn.Module:
        """Note a downloaded part's shape in the config, so that checkpoints need no download."""
        built = super().build_model(model)
        parts = [part for part in built.modules() if isinstance(part, Downloads)]
        for part, node in product(parts, nested_dicts(self.cfg.get('model'))):
            if str(node.get('type')).endswith(type(part).__name__):
                node['architecture'] = part.architecture
        return built

    def dump_config(self) -> None:
        """The stock one replaces whatever file has the config's name. The first save copies it."""

    def _source(self) -> Any:
        return self._load_from or (self._resume and latest_checkpoint(self.work_dir))

    @cached_property
    def loaders(self) -> Loaders:
        """Those for testing or resuming. A new training makes its own."""
        return Loaders(self, Origin.of(self.cfg, self._loaded or self._source(), self._resume))

    def build_dataloader(self, dataloader: Any, *args: Any, **kwargs: Any) -> DataLoader:
        """Build a loader for scoring. The training loop gets one that is built already."""
        if not isinstance(dataloader, dict):
            self.loaders.check_classes(dataloader.dataset)
            return dataloader
        stock = super().build_dataloader
        return self.loaders.for_scoring(dataloader, lambda own: stock(own, *args, **kwargs))

    def build_train_loop(self, loop: Any) -> Any:
        if isinstance(loop, dict) and not self._resume:
            self.loaders = Loaders(
                self, Origin.of_new_training(self.cfg, self._loaded or self._load_from)
            )
        if isinstance(loop, dict) and isinstance(self._train_dataloader, dict):
            apart = self._randomness_cfg.get('diff_rank_seed', False)
            stock = partial(super().build_dataloader, seed=self.seed, diff_rank_seed=apart)
            self._train_dataloader = self.loaders.for_training(self._train_dataloader, stock)
        return super().build_train_loop(loop)

    def build_val_loop(self, loop: Any) -> Any:
        return with_labels_by_name(super().build_val_loop(_unpadded(loop)))

    def build_test_loop(self, loop: Any) -> Any:
        return with_labels_by_name(super().build_test_loop(_unpadded(loop)))

    def _init_model_weights(self) -> None:
        """A resume downloads nothing. A checkpoint takes the place of the config's `warm_start`."""
        for part in bare_model(self).modules() if self._resume else ():
            if isinstance(part, Downloads):
                part._is_init = True
        super()._init_model_weights()
        if source := self.cfg.get('warm_start'):
            if self._loaded or self._load_from:
                self.logger.info('warm_start is not used, since a checkpoint has been loaded.')
            else:
                warm_start(bare_model(self), source, self.loaders.classes or ())

    def call_hook(self, fn_name: str, **kwargs: Any) -> None:
        if fn_name == 'before_save_checkpoint':
            check_weights(self)
            entry = inference_settings(self.cfg, self.loaders.history)
            kwargs['checkpoint']['meta']['mmcrrs'] = entry
            if not holds_a_run(Path(self.work_dir)):
                name = Path(self.cfg.filename or 'config').with_suffix('.py').name
                write_new(Path(self.work_dir, name), self.cfg.pretty_text)
        super().call_hook(fn_name, **kwargs)

    def load_checkpoint(self, filename: str, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """Fine-tune from whatever fits, but resume or test only the very same model."""
        checkpoint = super().load_checkpoint(filename, *args, **kwargs)
        self._loaded = filename
        self._same_model.compare(self, filename, checkpoint, self.loaders.classes)
        if self._resume:
            self._same_model.require_same(self)
            check_resumable(filename, checkpoint, self.max_iters)
        return checkpoint

    def train(self) -> torch.nn.Module:
        self._load_from = str(self._source() or '') or None
        self._resume = bool(self._resume and self._load_from)
        with own_folder(self, self._load_from if self._resume else None) as folder:
            self._work_dir = str(folder)
            try:
                _ = self.train_loop, self.val_loop
            except Unscorable as error:
                self.logger.warning(f'This run trains without validation: {error}')
                self._val_loop = None
            return super().train()
