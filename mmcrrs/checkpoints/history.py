"""What a model has been trained on. It travels in checkpoints and ONNX files."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import Layout, require_layout
from ..likeness import DIGEST_LENGTH, file_digest

MAX_RANKS = 256


class _Plain(Layout):
    images: str
    legacy_split: bool


def record_digest(record: Mapping[str, Any]) -> str:
    """What identifies a dataset record's picture. A view from `warp_dataset` is its photo."""
    return record.get('source_digest') or file_digest(record['img_path'])


def is_seeded(dataset: Mapping[str, Any]) -> bool:
    """Whether a dataset's config takes one side of a seeded split."""
    if dataset.get('split') not in ('train', 'val'):
        return False
    if 'WoodScape' in str(dataset.get('type')):
        return not dataset.get('ann_file')
    return dataset.get('val_ratio') is not None


@dataclass(frozen=True)
class History:
    """A model's training images, with those of every checkpoint that it started from.

    Attributes:
        images: their digests.
        legacy_split: it was trained on a seeded split of 0.1.0, which listed no images.
    """

    images: frozenset[str] = frozenset()
    legacy_split: bool = False

    @classmethod
    def from_plain(cls, plain: Mapping[str, Any]) -> 'History':
        require_layout(plain, _Plain)
        text = plain['images']
        digests = (text[i : i + DIGEST_LENGTH] for i in range(0, len(text), DIGEST_LENGTH))
        return cls(frozenset(digests), bool(plain['legacy_split']))

    @classmethod
    def from_meta(cls, meta: Mapping[str, Any]) -> 'History':
        """From any checkpoint's `meta`."""
        if 'history' in meta.get('mmcrrs', {}):
            return cls.from_plain(meta['mmcrrs']['history'])
        return cls(legacy_split=LegacyRun.of(meta) is not None)

    def knows(self, image: np.ndarray, digest: str | None = None) -> bool:
        """Whether the model was trained on a BGR image (H, W, 3), whose file has this digest."""
        return digest in self.images

    def to_plain(self) -> dict[str, Any]:
        return dict(images=''.join(sorted(self.images)), legacy_split=self.legacy_split)


@dataclass(frozen=True)
class LegacyRun:
    """A run of 0.1.0 on a seeded split, as far as its checkpoint tells."""

    cfg: Mapping[str, Any]
    dataset: Mapping[str, Any]
    steps: float  # In one epoch.

    @classmethod
    def of(cls, meta: Mapping[str, Any]) -> 'LegacyRun | None':
        if meta.get('mmcrrs', {}).get('format') != 1:
            return None
        from ..compat.saved_config import saved_config
        from ..config.walking import nested_dicts

        cfg = saved_config(meta)
        dataset = next(filter(is_seeded, nested_dicts(cfg.get('train_dataloader'))), None)
        steps = meta.get('iter', 0) / max(meta.get('epoch', 1), 1)
        return None if dataset is None else cls(cfg, dataset, steps)

    def is_of(self, dataset: Mapping[str, Any]) -> bool:
        """Whether it read the files that this dataset's config names."""
        return all(self.dataset.get(k) == dataset.get(k) for k in ('data_root', 'ann_file'))

    def fits(self, dataset: Any) -> bool:
        """Whether a dataset with `legacy_split` has its ratio, its seed and its epoch's length."""
        from ..config.walking import nested_dicts

        settings = self.dataset.get('val_ratio', 0.05), self.dataset.get('seed', 0)
        loader = self.cfg['train_dataloader']
        samples = dataset.legacy_size * math.prod(n.get('times', 1) for n in nested_dicts(loader))
        ranks = [1] if self.cfg.get('launcher', 'none') == 'none' else range(1, MAX_RANKS + 1)
        lengths = {math.ceil(math.ceil(samples / n) / loader.get('batch_size', 1)) for n in ranks}
        return settings == (dataset.val_ratio, dataset.seed) and self.steps in lengths
