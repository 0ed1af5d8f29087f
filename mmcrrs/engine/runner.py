"""The runner that the configs name."""

import copy
import logging
from contextlib import ExitStack
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

import torch
from mmdet.evaluation import CocoMetric
from mmdet.registry import RUNNERS
from mmengine import Config
from mmengine.dist import broadcast_object_list, is_main_process
from mmengine.hooks import CheckpointHook
from torch.utils.data import DataLoader

from ..checkpoints.format import inference_settings, stored_bit_depth
from ..checkpoints.history import History, LegacyRun, is_seeded
from ..checkpoints.work_dir import (
    claim_folder,
    find_checkpoint,
    holds_a_run,
    latest_checkpoint,
    write_new,
)
from ..compat.checkpoint_loading import read_meta
from ..compat.coco_metric import align_coco_metric
from ..compat.runner import CompatRunner
from ..config.mistakes import check_loader
from ..config.switches import apply_switches
from ..config.walking import nested_dicts
from ..config.writing import WritableConfig
from ..datasets.base import PolygonDataset, ranks_share_reading
from ..datasets.transforms.outlines import check_transforms
from ..datasets.wrappers import Selection, records, settle_bit_depth
from ..errors import InputError, require_count
from ..models.backbones import HubBackbone
from ..models.interfaces import NeedsTargets
from . import loops, muon, views_loop  # noqa: F401  (They register their classes.)
from .console import ConsoleFilter, ConsoleHook
from .data_checks import (
    check_caps,
    check_class_count,
    image_digests,
    keeps_legacy_split,
    without_trained,
)
from .hooks import bare_model, head_of
from .loader_size import fit_loader
from .pictures import PicturesHook
from .reuse import FeatureReuseHook
from .warm_start import warm_start


def _unpadded(loop: Any) -> Any:
    """A loop's config, with this project's kind of loop in the place of the stock one."""
    if isinstance(loop, dict) and loop.get('type') in ('ValLoop', 'TestLoop'):
        return dict(loop, type=f'Unpadded{loop["type"]}')
    return loop


def _with_labels_by_name(loop: Any) -> Any:
    """Tell a loop's `CocoMetric`s which images are scored, and which category each label means."""
    scored = loop.dataloader.dataset
    dataset = scored.dataset if isinstance(scored, Selection) else scored
    for metric in getattr(loop.evaluator, 'metrics', ()):
        if isinstance(metric, CocoMetric) and isinstance(dataset, PolygonDataset):
            align_coco_metric(metric, dataset)
        if isinstance(metric, CocoMetric) and scored is not dataset:
            metric.img_ids = [record['img_id'] for record in records(scored)]
    return loop


def follow_head(loader: dict[str, Any], head: Any) -> None:
    """Make a loader's config cast the head's rays, and pack what the head trains on."""
    check_transforms([str(step.get('type')) for step in nested_dicts(loader)])
    wanted = head.pipeline_settings() if isinstance(head, NeedsTargets) else {}
    for step in nested_dicts(loader):
        for key, value in wanted.get(step.get('type', ''), {}).items():
            step.setdefault(key, value)


@RUNNERS.register_module()
class PolygonRunner(CompatRunner):
    """Applies a config's switches, and stops a run whose parts do not fit together.

    It keeps each run's files apart, and never scores an image that the model was trained on.
    """

    _classes: list[str] | None = None
    _training = _building_train_loop = _has_config_copy = False
    _has_loaded: bool
    _resume: bool
    _load_from: str | None
    _work_dir: str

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
        self.register_hook(PicturesHook())
        self.register_hook(ConsoleHook(self._console))

    def build_model(self, model: Any) -> torch.nn.Module:
        """Note a hub backbone's shape in the config, so that checkpoints need no download."""
        built = super().build_model(model)
        backbones = [part for part in built.modules() if isinstance(part, HubBackbone)]
        for backbone, node in product(backbones, nested_dicts(self.cfg.get('model'))):
            if str(node.get('type')).endswith('HubBackbone'):
                node['architecture'] = backbone.architecture
        return built

    def dump_config(self) -> None:
        """The stock one replaces whatever file has the config's name. The first save copies it."""

    @cached_property
    def _source(self) -> dict[str, Any]:
        """The `meta` of the checkpoint that the model starts from, before that is loaded."""
        source = self._load_from or (self._resume and latest_checkpoint(self.work_dir))
        if not source and self._training and self.cfg.get('warm_start'):
            source = find_checkpoint(self.cfg.warm_start, best=True)
        source = source or (self.cfg.get('test_cfg') or {}).get('shipped')
        return read_meta(source) if source else {}

    @cached_property
    def history(self) -> History:
        """What the model has been trained on, or is about to be."""
        return History.from_meta(self._source)

    @cached_property
    def _bit_depth(self) -> int | None:
        """Of 16-bit images, if it is known. A new training measures its own."""
        if (stated := self.cfg.get('bit_depth')) is not None:
            require_count('bit_depth', stated, 8, 16)
        is_new = self._training and not self._resume
        return stated or (None if is_new else stored_bit_depth(self._source))

    def _share_bit_depth(self, dataset: Any) -> None:
        bit_depth = self.visualizer.bit_depth = settle_bit_depth(dataset, self._bit_depth)
        if bit_depth:
            self.logger.info(f'16-bit images are read at a bit_depth of {bit_depth}.')
        if bit_depth and self._building_train_loop:
            self._bit_depth = bit_depth
            later = [getattr(hook, 'switch_pipeline', None) for hook in self.hooks]
            for step in nested_dicts([*self.cfg.values(), *later]):
                if str(step.get('type')).endswith('LoadImageFromFile'):
                    step['bit_depth'] = step.get('bit_depth') or bit_depth

    def _build_split(self, loader: Any, *args: Any, **kwargs: Any) -> DataLoader:
        """Build a loader on the kind of seeded split that the model has been trained on."""
        seeded = list(filter(is_seeded, nested_dicts(loader)))
        stock = super().build_dataloader

        def build(legacy: bool) -> DataLoader:
            for dataset in seeded:
                if legacy or 'legacy_split' in dataset:
                    dataset['legacy_split'] = legacy
            with ranks_share_reading():
                return stock(loader, *args, **kwargs)

        stated = self.cfg.get('legacy_split', seeded and seeded[0].get('legacy_split'))
        legacy = bool(seeded) and (self.history.legacy_split if stated is None else bool(stated))
        built = build(legacy)
        run = LegacyRun.of(self._source) if legacy and stated is None else None
        if run and not keeps_legacy_split(run, seeded[0], built.dataset):
            legacy, built = False, build(False)
        if legacy:
            self.logger.warning(
                "The split is mmcrrs 0.1.0's, which this model was trained on. It can part copies "
                'and frames of one scene, and so score too high. A new training gets a safer one.'
            )
        if seeded:
            self.history = History(self.history.images, legacy)
        return built

    def build_dataloader(self, dataloader: Any, *args: Any, **kwargs: Any) -> DataLoader:
        """Build a loader that fits the head and, if it is for scoring, has no training image."""
        if not isinstance(dataloader, dict):
            self._check_classes(list(dataloader.dataset.metainfo['classes']))
            return dataloader
        check_loader(dataloader, self.cfg.filename or 'the config')
        dataloader = copy.deepcopy(dataloader)
        fit_loader(dataloader, self._building_train_loop)
        follow_head(dataloader, head_of(self))
        loader: Any = self._build_split(dataloader, *args, **kwargs)
        self._check_classes(list(loader.dataset.metainfo['classes']))
        self._share_bit_depth(loader.dataset)
        if self._building_train_loop:
            images = self.history.images | image_digests(loader.dataset)
            self.history = History(images, self.history.legacy_split)
            for hook in self.hooks:
                if isinstance(hook, FeatureReuseHook):
                    repeating = hook.repeating(dataloader, loader.dataset)
                    return super().build_dataloader(repeating, *args, **kwargs)
            return loader
        check_caps(self.cfg.model, loader.dataset)
        trained = frozenset() if self.cfg.get('score_trained') else self.history.images
        if (unseen := without_trained(loader.dataset, trained)) is loader.dataset:
            return loader
        return super().build_dataloader(dict(dataloader, dataset=unseen), *args, **kwargs)

    def _check_classes(self, classes: list[str]) -> None:
        check_class_count(self.cfg.get('model'), classes)
        if self._classes not in (None, classes):
            raise InputError(f'one dataset has the classes {self._classes}, another has {classes}')
        self._classes = classes

    def build_train_loop(self, loop: Any) -> Any:
        self._building_train_loop = True
        try:
            return super().build_train_loop(loop)
        finally:
            self._building_train_loop = False

    def build_val_loop(self, loop: Any) -> Any:
        return _with_labels_by_name(super().build_val_loop(_unpadded(loop)))

    def build_test_loop(self, loop: Any) -> Any:
        return _with_labels_by_name(super().build_test_loop(_unpadded(loop)))

    def _init_model_weights(self) -> None:
        """A resume has all its weights, and fetches none for a hub backbone."""
        for part in bare_model(self).modules() if self._resume else ():
            if isinstance(part, HubBackbone):
                part._is_init = True
        super()._init_model_weights()

    def load_or_resume(self) -> None:
        """Start training from the config's `warm_start`, unless a checkpoint takes its place."""
        super().load_or_resume()
        if self._training and (source := self.cfg.get('warm_start')):
            if self._has_loaded:
                self.logger.info('warm_start is not used, since a checkpoint has been loaded.')
            else:
                warm_start(bare_model(self), source, self._classes or ())
                self._has_loaded = True

    def call_hook(self, fn_name: str, **kwargs: Any) -> None:
        if fn_name == 'before_save_checkpoint':
            self._check_weights()
            kwargs['checkpoint']['meta']['mmcrrs'] = inference_settings(self.cfg, self.history)
            if not self._has_config_copy:
                name = Path(self.cfg.filename or 'config').with_suffix('.py').name
                write_new(Path(self.work_dir, name), self.cfg.pretty_text)
                self._has_config_copy = True
        super().call_hook(fn_name, **kwargs)

    def _check_weights(self) -> None:
        for name, tensor in bare_model(self).state_dict().items():
            if not torch.isfinite(tensor).all():
                raise FloatingPointError(
                    f'{name} holds NaN or infinity after iteration {self.iter}, so no checkpoint '
                    'was written. Training has diverged: lower the learning rate.'
                )

    def load_checkpoint(self, filename: str, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """Fine-tune from whatever fits, but resume or test only the very same model."""
        checkpoint = super().load_checkpoint(filename, *args, **kwargs)
        self._source = checkpoint.get('meta') or {}
        if self._resume or not self._training:
            self._check_same_model(filename, checkpoint)
        elif skipped := self._unloaded(checkpoint):  # MMEngine prints these, but not to the log.
            self.logger.warning(f'{len(skipped)} tensors are not loaded: {", ".join(skipped)}')
        if self._resume and self._training:
            planned = checkpoint.get('message_hub', {}).get('runtime_info', {}).get('max_iters')
            if 'optimizer' not in checkpoint:
                raise InputError(f'{filename}: it has no optimiser state: resume from epoch_N.pth')
            if planned != self.max_iters:
                raise InputError(
                    f'{filename}: its schedule has {planned} iterations and this run has '
                    f'{self.max_iters}. Resume with the same epochs, data and total batch size, or '
                    'start a new schedule from these weights with --cfg-options load_from=...'
                )
        return checkpoint

    def _check_same_model(self, filename: str, checkpoint: dict[str, Any]) -> None:
        classes = checkpoint.get('meta', {}).get('dataset_meta', {}).get('classes')
        if classes is not None and self._classes not in (None, list(classes)):
            raise InputError(
                f'{filename}: it was trained on {list(classes)}, but the config has {self._classes}'
            )
        if unloaded := self._unloaded(checkpoint):
            raise InputError(
                f"{filename}: it does not fit the config's model, first at {unloaded[0]}"
            )

    def _unloaded(self, checkpoint: dict[str, Any]) -> list[str]:
        """The model's parameters that a checkpoint lacks, or has in another shape."""
        saved = checkpoint.get('state_dict', checkpoint)
        shapes = {k.removeprefix('module.'): getattr(v, 'shape', None) for k, v in saved.items()}
        own = bare_model(self).state_dict(keep_vars=True).items()
        return [k for k, v in own if isinstance(v, torch.nn.Parameter) and shapes.get(k) != v.shape]

    def _take_folder(self, held: ExitStack) -> None:
        """Move to a folder in which this run can replace no other's files."""
        if self._resume and not self._load_from:
            self._load_from = str(latest_checkpoint(self.work_dir) or '') or None
            self._resume = bool(self._load_from)
        resumed = self._load_from if self._resume else None
        chosen = [Path()]
        if is_main_process():
            chosen = [held.enter_context(claim_folder(self.work_dir, resumed))]
        broadcast_object_list(chosen)
        folder = chosen[0]
        continues = self._has_config_copy = holds_a_run(folder)
        if folder != Path(self.work_dir):
            self.logger.info(f'{self.work_dir} holds an earlier run. This one saves to {folder}.')
        self._work_dir = str(folder)
        for hook in self.hooks:
            if isinstance(hook, CheckpointHook) and hook.out_dir not in (None, self.work_dir):
                target = Path(hook.out_dir, folder.name)
                if holds_a_run(target) and not continues:
                    raise InputError(f'{target} holds an earlier run: choose another out_dir')

    def train(self) -> torch.nn.Module:
        self._training = True
        try:
            with ExitStack() as held:
                self._take_folder(held)
                return super().train()
        finally:
            self._training = False
