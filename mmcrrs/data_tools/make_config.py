"""A short child config that trains a polygon or box model on a COCO file."""

import copy
import math
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from mmengine import Config

from ..checkpoints.history import History, record_digest
from ..compat.checkpoint_loading import read_file
from ..config.data import set_data_source
from ..config.loading import find_config, load_config
from ..config.pipelines import get_img_scale
from ..config.reading import CONFIG_DIR, shipped_base
from ..config.walking import nested_dicts
from ..config.writing import Code, assignment
from ..datasets.boxes import rectangle, refuse_boxes
from ..datasets.coco_decoding import read_segmentations
from ..datasets.coco_file import IGNORE_CLASS, CocoFile, Json
from ..errors import InputError, naming
from ..files import write_text
from ..pixels import image_size
from ..tables import format_table

DEFAULT_BASE = 'dinov2_s_crrs_cpu.py'
DEFAULT_START = 'street'
DEFAULT_VAL_RATIO = 0.2
SIZE_SAMPLE = 2000
# A base's epochs were chosen for its own data. On 30 images they would be over in 50 steps.
MIN_ITERATIONS = 500
# For a base that trains on crops: the least and greatest longer side of the input, the √area in
# pixels that the smallest quarter of the objects should reach, and what the largest tenth may.
SIDES, SMALL_OBJECT, LARGE_OBJECT = (384, 1024), 32, 300


@dataclass
class _Part:
    """The training or the validation data: its file, its image folder and its share of them."""

    file: CocoFile
    folder: Path
    paths: list[Path]
    image_ids: set[Any]
    mask_crowds: bool = True

    @property
    def path(self) -> Path:
        return self.file.path.parent.resolve() / self.file.path.name

    def objects(self, classes: Sequence[str] | None = None) -> list[Json]:
        """The annotations that are neither ignored nor of another class."""
        pairs = zip(self.file.annotations, self.file.ignored(self.mask_crowds), strict=True)
        own = [a for a, ignored in pairs if a['image_id'] in self.image_ids and not ignored]
        return [a for a in own if not classes or self.file.names.get(a['category_id']) in classes]

    def count_objects(self) -> Counter[str]:
        return Counter(self.file.names.get(a['category_id'], '') for a in self.objects())

    def object_sizes(self, classes: Sequence[str]) -> np.ndarray:
        """The √area of some objects of these classes, as shares of their image's longer side."""
        places = {
            image['id']: path for image, path in zip(self.file.images, self.paths, strict=True)
        }
        own, sizes = self.objects(classes), []
        for annotation in own[:: 1 + len(own) // SIZE_SAMPLE]:
            with suppress(InputError):  # Training and `inspect_dataset` name every such fault.
                size = image_size(places[annotation['image_id']])
                (outline,) = read_segmentations([annotation.get('segmentation')], [''], size, [])
                sizes.append(math.sqrt(outline.area) / max(size))
        return np.array([size for size in sizes if size])

    def is_known_to(self, shipped: str) -> bool:
        """Whether a shipped model was trained on any of these images."""
        seen = History.from_meta(read_file(shipped)['meta']).images
        return any(
            record_digest(dict(image, img_path=path)) in seen
            for image, path in zip(self.file.images, self.paths, strict=True)
            if image['id'] in self.image_ids and os.path.isfile(path)
        )

    def only(self, side: str, sides: Sequence[str]) -> '_Part':
        pairs = zip(self.file.images, sides, strict=True)
        return replace(self, image_ids={image['id'] for image, own in pairs if own == side})


def _read_part(path: str | Path, folder: str | Path | None, *fallbacks: Path) -> _Part:
    """A whole COCO file, with the likely folder that holds its images."""
    file = CocoFile(path)
    if not file.images:
        raise InputError(f'{path}: it has no images')
    folders = [Path(folder).resolve()] if folder else [*file.likely_folders(), *fallbacks]
    found = file.find_folder(folders) or (folders[0] if folder else None)
    paths = file.locate(found) if found else []
    if found is None or not any(map(os.path.isfile, paths)):
        advice = '' if folder else ': give the folder with --images, or --val-images for --val'
        raise InputError(f'{path}: its image {file.file_names[0]} is not in {folders[0]}{advice}')
    return _Part(file, found, paths, {image['id'] for image in file.images})


def _split(whole: _Part, val_ratio: float | None, seed: int) -> tuple[_Part, _Part, Json, str]:
    """Both shares of one file, the dataset's arguments that give them, and how they were chosen."""
    if val_ratio is None and not whole.file.has_own_split():
        val_ratio = DEFAULT_VAL_RATIO
    sides, summary = whole.file.split(whole.paths, val_ratio, seed)
    if 'train' not in sides:
        raise InputError(f"{whole.path}: no image is in 'train'. To split it, pass --val-ratio.")
    arguments = {} if val_ratio is None else dict(val_ratio=val_ratio, seed=seed)
    return whole.only('train', sides), whole.only('val', sides), arguments, summary


def _pair(train: _Part, val: _Part) -> tuple[_Part, _Part, None, str]:
    """As `_split`, for two files."""
    if held := {'val', 'test'} & set(train.file.marks()):
        raise InputError(
            f'{train.path}: some of its images are marked {" or ".join(sorted(held))}, and with '
            '--val all would be trained on. Leave out --val, or those images.'
        )
    return train, val, None, f'Validation is on {val.path}.'


def _choose_classes(whole: _Part, wanted: Sequence[str] | None) -> list[str]:
    found = [name for name in dict.fromkeys(whole.file.names.values()) if name != IGNORE_CLASS]
    if unknown := [name for name in wanted or () if name not in found]:
        raise InputError(f'{whole.path}: the classes {unknown} are not among its own, {found}')
    counts = whole.count_objects()
    classes = list(dict.fromkeys(wanted or [name for name in found if counts[name]]))
    if not any(counts[name] for name in classes):
        raise InputError(f'{whole.path}: it has no objects to train on')
    return classes


def _base(base: Path) -> str:
    base, shipped = base.resolve(), CONFIG_DIR.resolve()
    if not base.is_relative_to(shipped):
        return str(base)
    return Code(shipped_base(base.relative_to(shipped).as_posix()))


def _place(part: _Part, root: Path) -> Json:
    folder = part.folder.relative_to(root).as_posix()
    return dict(
        ann_file=part.path.relative_to(root).as_posix(),
        data_prefix=dict(img='' if folder == '.' else folder),
    )


def _epochs(cfg: Config, images: int) -> int:
    repeats = math.prod(node.get('times', 1) for node in nested_dicts(cfg.train_dataloader))
    steps = math.ceil(images * repeats / cfg.train_dataloader.batch_size)
    return max(cfg.train_cfg.max_epochs, math.ceil(MIN_ITERATIONS / steps))


def _img_scale(cfg: Config, train: _Part, classes: Sequence[str]) -> tuple[int, ...] | None:
    """The base's own or, if it trains on crops and so can afford any, what suits the objects."""
    crops = any(step.get('type') == 'ObjectCrop' for step in nested_dicts(cfg.train_dataloader))
    if not crops or not len(sizes := train.object_sizes(classes)):
        return get_img_scale(cfg)
    small, large = np.quantile(sizes, [0.25, 0.9])
    side = np.clip(min(SMALL_OBJECT / small, LARGE_OBJECT / large), *SIDES)
    return (round(side / 64) * 64,) * 2


def _lines(
    base: Path, cfg: Config, classes: list[str], train: _Part, val: _Part, split: Json | None
) -> Iterator[str]:
    """The config. `split` holds the arguments that divide one file, and is None for two files."""
    root = Path(os.path.commonpath([train.path.parent, train.folder, val.path.parent, val.folder]))
    source: Json = dict(type='CocoPolygonDataset', classes=classes)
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
    yield assignment('_base_', _base(base)) + '\n'
    yield "# docs/configs.md in mmcrrs's source explains these, and has more."
    yield assignment('data_root', str(root))
    if 'max_epochs' in cfg.train_cfg:
        yield assignment('max_epochs', _epochs(cfg, len(train.image_ids)))
    if scale := _img_scale(cfg, train, classes):
        yield assignment('img_scale', scale) + '  # Width and height. Small objects need more.'
    yield assignment('data_source', source)
    yield assignment('train_dataloader', dict(batch_size=cfg.train_dataloader.batch_size))


def _start(base: Path, cfg: Config, val: _Part) -> tuple[list[str], str]:
    """The lines that choose the weights to start from, and a sentence on them."""
    is_default = base.samefile(find_config(DEFAULT_BASE))
    if cfg.get('warm_start', is_default and DEFAULT_START) != DEFAULT_START:
        return [], ''
    if val.is_known_to(DEFAULT_START):
        return [assignment('warm_start', None)], (
            f'\nTraining starts from the backbone alone: {DEFAULT_START} was trained on some of '
            'the validation images.'
        )
    return [assignment('warm_start', DEFAULT_START)], (
        f'\nTraining starts from {DEFAULT_START}, with its classes carried over by name.'
    )


def _describe(classes: list[str], train: _Part, val: _Part, summary: str) -> str:
    trained, held = train.count_objects(), val.count_objects()
    rows = [(name, trained[name], held[name]) for name in classes]
    rows.append(('(images)', len(train.image_ids), len(val.image_ids)))
    lines = [format_table(('', 'train', 'val'), rows), summary]
    if not train.mask_crowds:
        lines.append(
            "Masks with iscrowd: 1 are objects, as in CVAT. The config's mask_crowds says so."
        )
    if all(rectangle(annotation) for annotation in train.objects(classes)):
        lines.append(
            'Every outline is a rectangle, so the model will draw rectangles. If they stand for '
            'boxes, run outline_boxes with --rectangles first.'
        )
    others = [name for name in train.file.names.values() if name not in (*classes, IGNORE_CLASS)]
    for text, names in (
        ('Categories that are not classes, and so background', others),
        ('No objects to learn from', [name for name in classes if not trained[name]]),
        ('No objects to score in val', [name for name in classes if not held[name]]),
    ):
        if names:
            lines.append(f'{text}: {names}')
    return '\n'.join(lines)


def make_config(
    annotations: str | Path,
    out: str | Path,
    *,
    images: str | Path | None = None,
    val: str | Path | None = None,
    val_images: str | Path | None = None,
    val_ratio: float | None = None,
    seed: int = 0,
    base: str | Path = DEFAULT_BASE,
    classes: Sequence[str] | None = None,
    overwrite: bool = False,
) -> str:
    """Write a config that works from any folder, and return a table of what it trains on.

    Args:
        annotations: a COCO file.
        out: the `.py` file to write.
        images: the folder that each `file_name` is relative to. By default it is the file's own,
            or `images` inside that.
        val: a second COCO file to validate on, in the place of a split.
        val_images: as `images`, for `val`.
        val_ratio: the share of images to validate on. By default it is the split that the image
            records name, or else `DEFAULT_VAL_RATIO`.
        seed: chooses those images.
        base: the config to inherit from: a path, or the file name of one that ships here.
        classes: the categories to train on. By default they are all that have objects.
        overwrite: replace `out` if it exists.
    """
    out, base = Path(out), find_config(base)
    if out.suffix != '.py':
        raise InputError(f'{out}: a config must be a .py file')
    if out.exists() and (not overwrite or out.samefile(base)):
        advice = 'it is the base' if overwrite else 'pass --overwrite to replace it'
        raise InputError(f'{out} exists already: {advice}')
    if val and val_ratio is not None:
        raise InputError('give either --val or --val-ratio, not both')
    if val_images and not val:
        raise InputError('--val-images needs --val')
    whole = _read_part(annotations, images)
    parts = [whole, _read_part(val, val_images, whole.folder)] if val else [whole]
    # One tool wrote both files, and a small one alone may not show which.
    mask_crowds = not any(part.file.marks_masks_as_crowds() for part in parts)
    for part in parts:
        part.mask_crowds = mask_crowds
    classes = _choose_classes(whole, classes)
    with naming(annotations):
        refuse_boxes(whole.file, whole.objects(classes), images)
    train, held, split, summary = _pair(*parts) if val else _split(whole, val_ratio, seed)
    with naming(annotations):
        description = _describe(classes, train, held, summary)
    cfg = load_config(base)
    with naming(base):
        if any('ann_file' in m for m in nested_dicts([cfg.get('val_evaluator')])):
            raise InputError('its metric reads a file of its own: use PolygonMetric in the base')
        if any(step.get('with_mask') for step in nested_dicts(cfg.train_dataloader)):
            raise InputError(
                "it trains on MMDetection's masks, which a CocoPolygonDataset does not give. "
                'Inherit from it by hand, and point its CocoDataset at your files.'
            )
        lines = list(_lines(base, cfg, classes, train, held, split))
    start, remark = _start(base, cfg, held)
    write_text(out, '\n'.join([*lines, *start, '']))
    return description + remark
