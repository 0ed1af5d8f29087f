"""A run's data loaders: they fit its head and one another, and score no training image."""

import copy
from collections.abc import Callable
from typing import Any

from mmdet.evaluation import CocoMetric
from mmengine.runner import Runner
from torch.utils.data import DataLoader

from ..compat.coco_metric import align_coco_metric
from ..config.mistakes import check_loader
from ..config.walking import nested_dicts
from ..datasets.base import PolygonDataset, ranks_share_reading
from ..datasets.splits import refuse_seeded, splitting_for
from ..datasets.transforms.outlines import check_transforms
from ..datasets.wrappers import Selection, records, settle_bit_depth
from ..errors import InputError
from ..models.interfaces import NeedsTargets
from .data_checks import check_caps, check_class_count
from .hooks import head_of
from .leaks import after_training, without_trained
from .loader_size import fit_loader
from .origin import Origin
from .reuse import FeatureReuseHook

# Makes a loader from its config, whose dataset may have been built.
Build = Callable[[dict[str, Any]], DataLoader]


def follow_head(loader: dict[str, Any], head: Any) -> None:
    """Make a loader's config cast the head's rays, and pack what the head trains on."""
    check_transforms([str(step.get('type')) for step in nested_dicts(loader)])
    wanted = head.pipeline_settings() if isinstance(head, NeedsTargets) else {}
    for step in nested_dicts(loader):
        for key, value in wanted.get(step.get('type', ''), {}).items():
            step.setdefault(key, value)


def with_labels_by_name(loop: Any) -> Any:
    """Tell a loop's `CocoMetric`s which images are scored, and which category each label means."""
    scored = loop.dataloader.dataset
    dataset = scored.dataset if isinstance(scored, Selection) else scored
    for metric in getattr(loop.evaluator, 'metrics', ()):
        if isinstance(metric, CocoMetric) and isinstance(dataset, PolygonDataset):
            align_coco_metric(metric, dataset)
        if isinstance(metric, CocoMetric) and scored is not dataset:
            metric.img_ids = [record['img_id'] for record in records(scored)]
    return loop


class Loaders:
    """Builds a runner's loaders, and remembers what each means for the next.

    Attributes:
        history: what the model has been trained on, or is about to be.
        classes: those of every dataset, once there is one.
    """

    def __init__(self, runner: Runner, origin: Origin) -> None:
        self.runner = runner
        self.history, self._start, self._bit_depth = origin
        self.classes: list[str] | None = None

    def for_training(self, settings: dict[str, Any], build: Build) -> DataLoader:
        settings = self._fitted(settings, training=True)
        loader, bit_depth = self._read(settings, build)
        if bit_depth:
            self._keep_bit_depth(bit_depth)
        self.history = after_training(self.history, loader.dataset)
        for hook in self.runner.hooks:
            if isinstance(hook, FeatureReuseHook):
                return build(hook.repeating(settings, loader.dataset))
        return loader

    def for_scoring(self, settings: dict[str, Any], build: Build) -> DataLoader:
        settings, guarded = self._fitted(settings, False), not self.runner.cfg.get('score_trained')
        if guarded and self.history.legacy_split:
            refuse_seeded(nested_dicts(settings))
        loader, _ = self._read(settings, build)
        check_caps(self.runner.cfg.model, loader.dataset)
        unseen = without_trained(loader.dataset, self.history) if guarded else loader.dataset
        return loader if unseen is loader.dataset else build(dict(settings, dataset=unseen))

    def check_classes(self, dataset: Any) -> None:
        """Refuse a dataset whose classes are not the head's, or not those of the others."""
        classes = list(dataset.metainfo['classes'])
        check_class_count(self.runner.cfg.get('model'), classes)
        if self.classes not in (None, classes):
            raise InputError(f'one dataset has the classes {self.classes}, another has {classes}')
        self.classes = classes

    def _fitted(self, settings: dict[str, Any], training: bool) -> dict[str, Any]:
        check_loader(settings, self.runner.cfg.filename or 'the config')
        settings = copy.deepcopy(settings)
        fit_loader(settings, training)
        follow_head(settings, head_of(self.runner))
        return settings

    def _read(self, settings: dict[str, Any], build: Build) -> tuple[DataLoader, int | None]:
        """The loader, and the bit depth at which it reads any 16-bit images."""
        with ranks_share_reading(), splitting_for(self._start):
            loader = build(settings)
        self.check_classes(loader.dataset)
        bit_depth = settle_bit_depth(loader.dataset, self._bit_depth)
        self.runner.visualizer.bit_depth = bit_depth
        if bit_depth:
            self.runner.logger.info(f'16-bit images are read at a bit_depth of {bit_depth}.')
        return loader, bit_depth

    def _keep_bit_depth(self, bit_depth: int) -> None:
        """The training set's is for every later pipeline, and for the checkpoints."""
        self._bit_depth = bit_depth
        later = [getattr(hook, 'switch_pipeline', None) for hook in self.runner.hooks]
        for step in nested_dicts([*self.runner.cfg.values(), *later]):
            if str(step.get('type')).endswith('LoadImageFromFile'):
                step['bit_depth'] = step.get('bit_depth') or bit_depth
