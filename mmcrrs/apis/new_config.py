"""A short child config that trains a polygon or box model on a COCO file."""

import math
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from mmengine import Config

from ..compat.config_text import escape_templates
from ..datasets.coco import IGNORE_CLASS, Json, find_image_folder, image_splits
from ..engine.switches import LOADERS, get_img_scale, nested_dicts
from ..errors import InputError, naming
from ..files import read_json, write_text
from ..models.refiner import MAX_TOP_K, TOP_K
from ..tables import format_table
from .running import CONFIG_DIR, find_config, load_config

DEFAULT_BASE = 'resnet18_crrs_plus_cpu.py'
DEFAULT_VAL_RATIO = 0.2
# A base's epochs were chosen for its own data. On 30 images they would be over in 50 steps.
MIN_ITERATIONS = 500
PRIORS_AN_OBJECT = 10
LINE_LENGTH = 100


class Code(str):
    """Text that goes into the config as it is. Every other string becomes a literal."""


def _code(value: Any, indent: int = 0, taken: int = 0) -> str:
    """Python for a value: on one line if it fits after `taken` columns, else one item a line."""
    if isinstance(value, dict):
        # The value under '' is the dict that this one extends.
        items = [(f'{key}=' if key else '', item) for key, item in value.items()]
        start, end = 'dict(', ')'
    elif isinstance(value, list):
        items, start, end = [('', item) for item in value], '[', ']'
    else:
        return value if isinstance(value, Code) else escape_templates(repr(value))
    parts = [key + _code(item, indent + 4, len(key) + 1) for key, item in items]
    line = ', '.join(parts)
    if '\n' not in line and indent + taken + len(start + line + end) <= LINE_LENGTH:
        return start + line + end
    if '\n' not in line and indent + 4 + len(line) < LINE_LENGTH:
        parts = [line]
    return '\n'.join([start, *(f'{" " * (indent + 4)}{p},' for p in parts), ' ' * indent + end])


def _assign(name: str, value: Any) -> str:
    return f'{name} = {_code(value, 0, len(name) + 3)}'


@dataclass
class _Part:
    """The training or the validation data: its file, image folder, categories and share."""

    path: Path
    folder: Path
    content: Json
    names: dict[Any, str]
    image_ids: set[Any]

    def count_objects(self) -> Counter[str]:
        with naming(self.path):
            return Counter(
                self.names.get(a['category_id'], '')
                for a in self.content['annotations']
                if a['image_id'] in self.image_ids and not a.get('iscrowd')
            )

    def crowd(self) -> int:
        """How many objects a crowded image has: only one image in twenty has more."""
        counts = Counter(a['image_id'] for a in self.content['annotations'])
        return int(np.quantile([counts[key] for key in self.image_ids], 0.95, method='higher'))

    def only(self, split: str, splits: Sequence[str]) -> '_Part':
        pairs = zip(self.content['images'], splits, strict=True)
        ids = {image['id'] for image, own in pairs if own == split}
        return _Part(self.path, self.folder, self.content, self.names, ids)


def _read_part(path: str | Path, folder: str | Path | None, fallback: Path | None = None) -> _Part:
    """A whole COCO file, with the first likely folder that holds any of its first images."""
    content, home = read_json(path), Path(path).parent.resolve()
    with naming(path):
        if not isinstance(content, dict) or 'annotations' not in content:
            raise InputError("not in COCO's format: convert it with convert_dataset first")
        if not content['images']:
            raise InputError('it has no images')
        folders = [Path(folder).resolve()] if folder else [home, home / 'images', fallback or home]
        found = find_image_folder(content['images'], folders)
        if found is None:
            raise InputError(
                f'its image {content["images"][0]["file_name"]} is not in {folders[0]}: give the '
                'folder with --images, or with --val-images for the validation file'
            )
        names = {category['id']: str(category['name']) for category in content['categories']}
        ids = {image['id'] for image in content['images']}
    return _Part(home / Path(path).name, found, content, names, ids)


def _split(whole: _Part, val_ratio: float | None, seed: int) -> tuple[_Part, _Part, Json]:
    """Both shares of one file, and the dataset's arguments that give them."""
    images = whole.content['images']
    marks = {image.get('split') for image in images}
    if val_ratio is None and not {'train', 'val'} <= marks <= {'train', 'val', 'test'}:
        val_ratio = DEFAULT_VAL_RATIO
    with naming(whole.path):
        splits = image_splits(images, val_ratio, seed)
    arguments = {} if val_ratio is None else dict(val_ratio=val_ratio, seed=seed)
    return whole.only('train', splits), whole.only('val', splits), arguments


def _choose_classes(whole: _Part, wanted: Sequence[str] | None) -> list[str]:
    found = [name for name in dict.fromkeys(whole.names.values()) if name != IGNORE_CLASS]
    if unknown := [name for name in wanted or () if name not in found]:
        raise InputError(f'{whole.path}: the classes {unknown} are not among its own, {found}')
    counts = whole.count_objects()
    classes = list(dict.fromkeys(wanted or [name for name in found if counts[name]]))
    if not any(counts[name] for name in classes):
        raise InputError(f'{whole.path}: it has no objects to train on')
    return classes


def _base_code(base: Path) -> Code:
    base, shipped = base.resolve(), CONFIG_DIR.resolve()
    if not base.is_relative_to(shipped):
        return Code(_code(str(base)))
    inside = f'/.mim/configs/{base.relative_to(shipped).as_posix()}'
    return Code(f"__import__('mmcrrs').__path__[0] + {inside!r}")


def _class_counts(node: Mapping[str, Any]) -> Json:
    """The overrides that set every `num_classes` in a model."""
    inner = {key: _class_counts(value) for key, value in node.items() if isinstance(value, dict)}
    own = {'num_classes': Code('len(_classes)')} if 'num_classes' in node else {}
    return own | {key: value for key, value in inner.items() if value}


def _replace_dataset(node: Json, path: str, arguments: Json) -> Json:
    """The overrides that swap the dataset under a loader, inside whatever wraps it."""
    inner, path = node['dataset'], f'{path}.dataset'
    if 'dataset' in inner:
        return dict(dataset=_replace_dataset(inner, path, arguments))
    if 'pipeline' not in inner:
        raise InputError(f'{path} must be one dataset with a pipeline, or a wrapper around one')
    kept = {key: Code(f'_base_.{path}.{key}') for key in ('filter_cfg', 'pipeline') if key in inner}
    return dict(dataset={'': Code('_data'), **arguments, **kept})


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


def _lines(
    base: Path, cfg: Config, classes: list[str], train: _Part, val: _Part, split: Json | None
) -> Iterator[str]:
    """The config. `split` holds the arguments that divide one file, and is None for two files."""
    root = Path(os.path.commonpath([train.path.parent, train.folder, val.path.parent, val.folder]))
    shared = dict(_delete_=True, type='CocoPolygonDataset', data_root=Code('data_root'))
    shared['metainfo'] = dict(classes=Code('_classes'))
    if split is None:
        training, validation = _place(train, root), _place(val, root)
        if absent := [name for name in classes if name not in val.names.values()]:
            validation['absent_classes'] = absent
    else:
        shared |= _place(train, root) | split
        training, validation = dict(split='train'), dict(split='val')
    yield _assign('_base_', _base_code(base)) + '\n'
    yield _assign('data_root', str(root))
    if 'max_epochs' in cfg.train_cfg:
        yield _assign('max_epochs', _epochs(cfg, len(train.image_ids)))
    if scale := get_img_scale(cfg):
        yield _assign('img_scale', scale) + '  # Width and height. Small objects need more.'
    yield _assign('_classes', classes) + '\n'
    model = _class_counts(cfg.model)
    if refiner := cfg.model.get('bbox_head', {}).get('refiner'):
        needed = min(PRIORS_AN_OBJECT * train.crowd(), MAX_TOP_K)
        model['bbox_head']['refiner'] = dict(top_k=max(refiner.get('top_k', TOP_K), needed))
    yield _assign('model', model)
    yield _assign('_data', shared)
    for loader in LOADERS:
        own = training if loader == 'train_dataloader' else dict(validation, test_mode=True)
        if loader == 'test_dataloader' and cfg.get(loader) and cfg[loader] == cfg.val_dataloader:
            yield 'test_dataloader = val_dataloader'
        elif cfg.get(loader):
            yield _assign(loader, _replace_dataset(cfg[loader], loader, own))
    yield 'del _classes, _data'


def _describe(classes: list[str], train: _Part, val: _Part) -> str:
    trained, held = train.count_objects(), val.count_objects()
    rows = [(name, trained[name], held[name]) for name in classes]
    rows.append(('(images)', len(train.image_ids), len(val.image_ids)))
    lines = [format_table(('', 'train', 'val'), rows)]
    others = [name for name in train.names.values() if name not in (*classes, IGNORE_CLASS)]
    for text, names in (
        ('Categories that are not classes, and so background', others),
        ('No objects to learn from', [name for name in classes if not trained[name]]),
        ('No objects to score in val', [name for name in classes if not held[name]]),
    ):
        lines += [f'{text}: {names}'] * bool(names)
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
    classes = _choose_classes(whole, classes)
    parts = (
        (whole, _read_part(val, val_images, whole.folder), None)
        if val
        else _split(whole, val_ratio, seed)
    )
    cfg, description = load_config(base), _describe(classes, *parts[:2])
    with naming(base):
        if any('ann_file' in m for m in nested_dicts([cfg.get('val_evaluator')])):
            raise InputError('its metric reads a file of its own: use PolygonMetric in the base')
        if any(step.get('with_mask') for step in nested_dicts(cfg.train_dataloader)):
            raise InputError(
                "it trains on MMDetection's masks, which a CocoPolygonDataset does not give. "
                'Inherit from it by hand, and point its CocoDataset at your files.'
            )
        text = '\n'.join(_lines(base, cfg, classes, *parts))
    write_text(out, text + '\n')
    return description
