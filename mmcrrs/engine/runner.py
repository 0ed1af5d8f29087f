"""The runner that the configs name."""

import copy
from typing import Any

import torch
from mmdet.evaluation import CocoMetric
from mmdet.registry import RUNNERS
from mmengine import Config
from torch.utils.data import DataLoader

from ..compat.checkpoint_saving import to_plain
from ..compat.coco_metric import align_coco_metric
from ..compat.config_text import TextSafeConfig
from ..compat.runner import CompatRunner
from ..datasets.base import PolygonDataset, ranks_share_reading
from ..datasets.transforms.outlines import OUTLINE_VERTICES, check_transforms
from ..errors import InputError
from ..version import __version__
from .hooks import bare_model
from .switches import apply_switches, nested_dicts
from .warm_start import warm_start

# The layout of `checkpoint['meta']['mmcrrs']`. Every later release must still read this one.
CHECKPOINT_FORMAT = 1


def inference_settings(cfg: Config) -> dict[str, Any]:
    """What it takes to rebuild and feed the model, as plain data that nothing has to execute."""
    datasets = nested_dicts(cfg.get('test_dataloader') or cfg.get('val_dataloader'))
    pipeline = next((node['pipeline'] for node in datasets if 'pipeline' in node), None)
    return to_plain(
        dict(format=CHECKPOINT_FORMAT, version=__version__, model=cfg.model, pipeline=pipeline)
    )


def _with_labels_by_name(loop: Any) -> Any:
    """Tell a loop's `CocoMetric`s which category each of a polygon dataset's labels means."""
    dataset = loop.dataloader.dataset
    for metric in getattr(loop.evaluator, 'metrics', ()):
        if isinstance(dataset, PolygonDataset) and isinstance(metric, CocoMetric):
            align_coco_metric(metric, dataset)
    return loop


@RUNNERS.register_module()
class PolygonRunner(CompatRunner):
    """Applies a config's switches, and stops a run whose parts do not fit together."""

    _classes: list[str] | None = None
    _training = False
    _has_loaded: bool

    @classmethod
    def from_cfg(cls, cfg: Config) -> 'PolygonRunner':
        cfg = copy.deepcopy(cfg if isinstance(cfg, Config) else Config(cfg))
        apply_switches(cfg)
        return super().from_cfg(TextSafeConfig.of(cfg))

    def build_dataloader(self, dataloader: Any, *args: Any, **kwargs: Any) -> DataLoader:
        """Build a loader that casts the head's rays, and whose classes the head has."""
        head = getattr(bare_model(self), 'bbox_head', None)
        if isinstance(dataloader, dict):
            dataloader = copy.deepcopy(dataloader)
            if not dataloader.get('num_workers'):
                dataloader['persistent_workers'] = False  # torch refuses it without workers.
            check_transforms([str(step.get('type')) for step in nested_dicts(dataloader)])
            for step in nested_dicts(dataloader):
                if step.get('type') == 'SampleEqualAngleRays' and hasattr(head, 'num_rays'):
                    step.setdefault('num_rays', head.num_rays)  # type: ignore[union-attr]
                if (
                    step.get('type') == 'PackPolygonInputs'
                    and getattr(head, 'truth', '') == 'outline'
                ):
                    step.setdefault('outline_vertices', OUTLINE_VERTICES)
        with ranks_share_reading():
            loader = super().build_dataloader(dataloader, *args, **kwargs)
        self._check_classes(list(loader.dataset.metainfo['classes']), head)
        return loader

    def _check_classes(self, classes: list[str], head: Any) -> None:
        if getattr(head, 'num_classes', len(classes)) != len(classes):
            raise InputError(
                f'model.bbox_head.num_classes is {head.num_classes}, but the dataset has '
                f'{len(classes)} classes: {classes}'
            )
        if self._classes not in (None, classes):
            raise InputError(f'one dataset has the classes {self._classes}, another has {classes}')
        self._classes = classes

    def build_val_loop(self, loop: Any) -> Any:
        return _with_labels_by_name(super().build_val_loop(loop))

    def build_test_loop(self, loop: Any) -> Any:
        return _with_labels_by_name(super().build_test_loop(loop))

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
            kwargs['checkpoint']['meta']['mmcrrs'] = inference_settings(self.cfg)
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
        return [k for k, v in bare_model(self).named_parameters() if shapes.get(k) != v.shape]

    def train(self) -> torch.nn.Module:
        self._training = True
        try:
            return super().train()
        finally:
            self._training = False
