"""The papers' tables as lists of configs, and moving an ablation onto another base."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mmengine import Config

from ..compat.checkpoint_saving import to_plain
from ..config.loading import find_config, load_config
from ..config.rebasing import PAPER_NAME, load_on_base
from ..config.shipped import CONFIG_DIR
from ..config.walking import Settings, data_settings
from ..errors import InputError
from .slices import on_training_slices

ABLATION_DIR = CONFIG_DIR.resolve() / 'ablations'

# Configs by name, each with the mAP in % that a paper gives it on its own data.
Table = dict[str, float | None]
TABLES: dict[str, Table] = {
    '1': {'vertex_rects': 17.77, 'rects': 25.97},
    '2': {
        'poly_iou': 3.12,
        'circles': 32.24,
        'rects': 34.10,
        'circles_poly_iou': 34.28,
        'rects_poly_iou': 36.09,
    },
    '3': {'dwa_t1': 30.95, 'dwa_t20': 40.60, 'dwa_t50': 35.55},
    'siou': {'ciou_focal': 50.3, 'siou_focal': 52.7},
    'extras': dict.fromkeys(
        ['dwa_t20', 'no_dwa', 'siou', 'polar_iou', 'focal', 'rays_12', 'rays_36', 'box_yolox']
    ),
}


@dataclass(frozen=True)
class Recipe:
    """What every run of an experiment shares. The fields are `load_config`'s, but for these:

    Attributes:
        base: the config that ablations inherit from, in the place of the paper's.
        amp: use mixed precision.
        slices: how many training images to train on, and how many others to validate on.
    """

    base: str | Path | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    data_root: str | Path | None = None
    max_epochs: int | None = None
    amp: bool = False
    slices: Sequence[int] | None = None

    def _load(self, path: Path) -> Config:
        return load_config(path, self.options, data_root=self.data_root, max_epochs=self.max_epochs)

    def _moved(self, path: Path) -> Config | None:
        return load_on_base(path, self.base, self._load) if self.base is not None else None

    def announce(self, config: str | Path) -> None:
        """Tell the user if `base` does not apply to a config."""
        if self.base is not None and self._moved(find_config(config)) is None:
            print(f'{config} does not inherit from {PAPER_NAME}, so it runs without --base.')

    def settings(self, config: str | Path) -> Settings:
        """A config's complete settings, as plain data that means the same from any folder."""
        path = find_config(config)
        cfg = self._moved(path) or self._load(path)
        if not all(cfg.get(key) for key in ('train_dataloader', 'val_dataloader', 'optim_wrapper')):
            raise InputError(f'{path}: an experiment needs a config that trains and validates')
        if self.amp:
            cfg.optim_wrapper.type = 'AutoAmpOptimWrapper'
        for dataset in data_settings(cfg):
            if dataset.get('data_root') and '://' not in str(dataset['data_root']):
                dataset['data_root'] = os.path.abspath(dataset['data_root'])
        try:
            settings = to_plain({k: v for k, v in cfg.to_dict().items() if k != 'work_dir'})
        except TypeError as error:
            raise InputError(f'{path}: {error}') from error
        return on_training_slices(settings, *self.slices) if self.slices else settings
