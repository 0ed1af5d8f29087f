"""The lines of the config, with the settings that suit the data."""

import copy
import math
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from mmengine import Config

from ...checkpoints.format import BEST_VIEWS
from ...config.data import set_data_source
from ...config.loading import find_config
from ...config.pipelines import get_img_scale
from ...config.shipped import shipped_base
from ...config.walking import nested_dicts
from ...config.writing import Code, assignment
from ...datasets.coco_file import Json
from .parts import Part
from .start import Start

KEEP = 'recipes/keep.py'
# A base's epochs were chosen for its own data. On 30 images they would be over in 50 steps.
MIN_ITERATIONS = 500
# For a base that trains on crops: the least and greatest longer side of the input, the √area in
# pixels that the smallest quarter of the objects should reach, and what the largest tenth may.
SIDES, SMALL_OBJECT, LARGE_OBJECT = (384, 1024), 32, 300


def _place(part: Part, root: Path) -> Json:
    folder = part.folder.relative_to(root).as_posix()
    return dict(
        ann_file=part.path.relative_to(root).as_posix(),
        data_prefix=dict(img='' if folder == '.' else folder),
    )


def _epochs(cfg: Config, images: int) -> int:
    repeats = math.prod(node.get('times', 1) for node in nested_dicts(cfg.train_dataloader))
    steps = math.ceil(images * repeats / cfg.train_dataloader.batch_size)
    return max(cfg.train_cfg.max_epochs, math.ceil(MIN_ITERATIONS / steps))


def _img_scale(cfg: Config, train: Part, classes: Sequence[str]) -> tuple[int, ...] | None:
    """The base's own or, if it trains on crops and so can afford any, what suits the objects."""
    crops = any(step.get('type') == 'ObjectCrop' for step in nested_dicts(cfg.train_dataloader))
    if not crops or not len(sizes := train.object_sizes(classes)):
        return get_img_scale(cfg)
    small, large = np.quantile(sizes, [0.25, 0.9])
    side = np.clip(min(SMALL_OBJECT / small, LARGE_OBJECT / large), *SIDES)
    if cfg.get('views'):  # Its views are as large as its input, and must not lose detail.
        side = max(side, *get_img_scale(cfg) or SIDES[:1])
    return (round(side / 64) * 64,) * 2


def config_lines(
    base: Path,
    cfg: Config,
    classes: list[str],
    train: Part,
    val: Part,
    split: Json | None,
    start: Start,
) -> Iterator[str]:
    """The config. `split` holds the arguments that divide one file, and is None for two files."""
    root = Path(os.path.commonpath([train.path.parent, train.folder, val.path.parent, val.folder]))
    source: Json = dict(type='CocoPolygonDataset', classes=[*classes, *start.kept])
    if start.kept:
        source['unlabelled'] = start.kept
    if not train.mask_crowds:
        source['mask_crowds'] = False
    if split is None:
        source |= dict(train=_place(train, root), val=_place(val, root))
        if absent := [name for name in classes if name not in val.file.names.values()]:
            source['val']['absent_classes'] = absent
    else:
        source |= (
            _place(train, root) | split | dict(train=dict(split='train'), val=dict(split='val'))
        )
    set_data_source(copy.deepcopy(cfg), source)  # It raises if the base cannot take the data.
    bases = [
        Code(own) if (own := shipped_base(path)) else str(path.resolve())
        for path in (base, find_config(KEEP))
    ]
    yield assignment('_base_', bases if start.kept else bases[0]) + '\n'
    yield "# docs/configs.md in mmcrrs's source explains these, and has more."
    yield assignment('data_root', str(root))
    if 'max_epochs' in cfg.train_cfg:
        yield assignment('max_epochs', _epochs(cfg, len(train.image_ids)))
    if scale := _img_scale(cfg, train, classes):
        yield assignment('img_scale', scale) + '  # Width and height. Small objects need more.'
    yield assignment('data_source', source)
    yield assignment('train_dataloader', dict(batch_size=cfg.train_dataloader.batch_size))
    if start.is_chosen:
        yield assignment('warm_start', start.source)
    if cfg.get('views') == 'auto' and train.is_fisheye():
        yield assignment('views', BEST_VIEWS) + '  # The end of training chooses them.'
