"""The papers' tables as lists of configs, and moving an ablation onto another base."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mmengine import Config

from ..compat.checkpoint_saving import to_plain
from ..config.switches import data_settings
from ..engine.running import CONFIG_DIR, find_config, load_config
from ..errors import InputError, naming
from .config_files import Settings, write_config
from .slices import on_training_slices

# Known by name, since a checkout's copy and an installed one are different files.
PAPER_NAME = 'yolox_s_crrs.py'
PLUS_NAME = 'yolox_s_crrs_plus.py'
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


def is_ablation(path: Path) -> bool:
    """Whether a config is in a folder called `ablations`, or is the paper's or the plus recipe.

    Inheritance cannot tell, since the demo and most users' configs inherit from the paper's too.
    """
    return path.name in (PAPER_NAME, PLUS_NAME) or path.resolve().parent.name == 'ablations'


def _reparent(path: Path, base: Path, seen: tuple[Path, ...] = ()) -> Path:
    """A copy of an ablation, beside `base`, that inherits from it in the place of the paper's.

    Running the file's own lines, unlike subtracting the paper's config from it, also carries over
    a value that happens to equal the paper's, such as Table III's T = 20.
    """
    if path.name == PAPER_NAME:
        return base
    parents = [path.parent / name for name in Config._get_base_files(str(path))]
    if len(parents) != 1 or not is_ablation(parents[0]) or path.resolve() in seen:
        raise InputError(
            f'to move onto --base, its _base_ must be {PAPER_NAME} or one other ablation'
        )
    parent = _reparent(parents[0], base, (*seen, path.resolve()))
    copy = base.with_name(f'ablation_{len(seen)}.py')
    # MMEngine obeys a file's first `_base_`.
    text = f'_base_ = {parent.name!r}\n' + path.read_text(encoding='utf-8-sig')
    copy.write_text(text, encoding='utf-8')
    return copy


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

    def _rebased(self, path: Path, base_path: str | Path) -> Config:
        base = load_config(base_path)
        if path.name == PLUS_NAME and 'dataset' in base.train_dataloader.dataset:
            raise InputError(
                f'{base_path}: it already wraps its dataset, as the plus recipe does for mosaic. '
                'For a base without, use make_config --base resnet18_crrs_cpu.py.'
            )
        if not base.get('default_hooks', {}).get('dwa', True):
            del base.default_hooks['dwa']  # MMEngine would refuse to merge a dict into None.
        with tempfile.TemporaryDirectory() as folder, naming(f'{path} on {base_path}'):
            write_config(Path(folder, 'base.py'), base.to_dict())
            try:
                return self._load(_reparent(path, Path(folder, 'base.py')))
            except SyntaxError as error:
                raise InputError(str(error)) from error

    def announce(self, config: str | Path) -> None:
        """Tell the user if `base` does not apply to a config."""
        if self.base is not None and not is_ablation(find_config(config)):
            print(f'{config} is not in a folder called ablations, so it runs without --base.')

    def settings(self, config: str | Path) -> Settings:
        """A config's complete settings, as plain data that means the same from any folder."""
        path = find_config(config)
        moved = self.base is not None and is_ablation(path)
        cfg = self._rebased(path, self.base or '') if moved else self._load(path)
        if not all(cfg.get(key) for key in ('train_dataloader', 'val_dataloader', 'optim_wrapper')):
            raise InputError(f'{path}: an experiment needs a config that trains and validates')
        if self.amp:
            cfg.optim_wrapper.type = 'AutoAmpOptimWrapper'
        for dataset in data_settings(cfg):
            if dataset.get('data_root') and '://' not in str(dataset['data_root']):
                dataset['data_root'] = os.path.abspath(dataset['data_root'])
        # A top-level `data_root` that is left has reached the datasets already.
        unwanted = ('work_dir', 'data_root')
        with naming(path):
            settings = to_plain({k: v for k, v in cfg.to_dict().items() if k not in unwanted})
        return on_training_slices(settings, *self.slices) if self.slices else settings
