"""Any dataset in COCO's format."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from mmdet.registry import DATASETS

from ..errors import InputError, naming, require_choice
from ..files import read_json
from ..geometry.calibration import read_lens
from ..geometry.lens import Lens
from .base import PolygonDataset, Record
from .coco_format import read_segmentations
from .records import NO_CLASS, Findings, checked_size, make_instances
from .splits import validation_mask

Json = dict[str, Any]

# The category of regions that are neither object nor background, for every class.
IGNORE_CLASS = '__ignore__'


def _check_unique(kind: str, entries: list[Json]) -> None:
    counts = Counter(entry['id'] for entry in entries)
    if repeated := [key for key, count in counts.items() if count > 1]:
        raise InputError(f'several {kind} have the id {repeated[0]!r}')


def image_group(image: Json) -> Any:
    """What a seeded split keeps together: a record's `group`, or else the image by itself."""
    return image.get('group', image['file_name'].replace('\\', '/'))


def find_image_folder(images: Sequence[Json], folders: Sequence[Path]) -> Path | None:
    """The first of these folders that holds any of a COCO file's first images."""
    files = [image['file_name'].replace('\\', '/') for image in images[:100]]
    return next((f for f in folders if any((f / name).is_file() for name in files)), None)


def image_splits(images: Sequence[Json], val_ratio: float | None, seed: int) -> list[str]:
    """Whether each image record is in 'train', 'val' or 'test'.

    With no `val_ratio`, each record's own `split` says. With one, all but the 'test' images are
    split afresh, whatever their order in the file, and images that share a `group` stay together.
    """
    splits = np.array([image.get('split', '') for image in images], object)
    if val_ratio is None:
        if not set(splits) <= {'train', 'val', 'test'}:
            raise InputError("set val_ratio, or give every image a split: 'train', 'val' or 'test'")
        return splits.tolist()
    free = np.flatnonzero(splits != 'test').tolist()
    groups = [image_group(images[i]) for i in free]
    splits[free] = np.where(validation_mask(groups, val_ratio, seed), 'val', 'train')
    return splits.tolist()


@DATASETS.register_module()
class CocoPolygonDataset(PolygonDataset):
    """COCO-format instances: polygons in several parts, RLE masks and crowds.

    A label is a class's position in `metainfo['classes']`, matched to the file's categories by
    name. MMDetection's `CocoDataset` follows the file's order instead, and passes over a misspelt
    class. `bbox` and `area` are not needed. An image record may name its `camera`, and its
    `calibration` file, which is relative to the same folder as its `file_name`. Annotations in the
    category `__ignore__` are ignore regions for every class.

    Args:
        ann_file: the JSON file.
        data_prefix: `dict(img=FOLDER)`, which each `file_name` is relative to.
        metainfo: `dict(classes=[...])`. The file's other categories are background.
        split: 'all', or the part of the file to read: 'train', 'val' or 'test'.
        val_ratio: the share of images in 'val'. Without it, each image record names its `split`.
        seed: chooses those images.
        absent_classes: configured classes that this file is known not to have as categories.
        **kwargs: as for `PolygonDataset`.
    """

    def __init__(
        self,
        *,
        split: str = 'all',
        val_ratio: float | None = None,
        seed: int = 0,
        absent_classes: Sequence[str] = (),
        **kwargs: Any,
    ) -> None:
        self.split = require_choice('split', split, ('train', 'val', 'test', 'all'))
        self.val_ratio, self.seed, self.absent_classes = val_ratio, seed, absent_classes
        super().__init__(**kwargs)

    def _labels(self, names: dict[Any, str]) -> dict[Any, int]:
        classes, found = list(self.metainfo.get('classes') or ()), list(names.values())
        if not classes:
            raise InputError(f'set metainfo=dict(classes=[...]) to some of its categories, {found}')
        if unknown := [name for name in classes if name not in (*found, *self.absent_classes)]:
            raise InputError(
                f'the configured classes {unknown} are not among its categories, {found}'
            )
        labels = {IGNORE_CLASS: NO_CLASS} | {name: label for label, name in enumerate(classes)}
        return {key: labels[name] for key, name in names.items() if name in labels}

    def _group(self, content: Json) -> list[tuple[Json, list[tuple[str, int, Json]]]]:
        """Each image with its wanted annotations, as (name in messages, label, annotation)."""
        _check_unique('images', content['images'])
        _check_unique('categories', content['categories'])
        names = {category['id']: str(category['name']) for category in content['categories']}
        labels = self._labels(names)
        images: dict[Any, Any] = {image['id']: (image, []) for image in content['images']}
        for position, annotation in enumerate(content['annotations']):
            name = f'annotation {annotation.get("id", position)}'
            image, category = annotation['image_id'], annotation['category_id']
            if image not in images:
                self.findings.errors.append(f'{self.ann_file}: {name} has no image {image!r}')
            elif category not in names:
                self.findings.errors.append(f'{self.ann_file}: {name} has no category {category!r}')
            elif category in labels:
                name += f' ({names[category]} in {images[image][0]["file_name"]})'
                images[image][1].append((name, labels[category], annotation))
            else:
                self.findings.notes[f'{names[category]!r}, not configured and so background'] += 1
        return list(images.values())

    def _own_share(self, items: list[Any]) -> list[Any]:
        if self.split == 'all':
            return items
        splits = image_splits([image for image, _ in items], self.val_ratio, self.seed)
        return [item for item, split in zip(items, splits, strict=True) if split == self.split]

    def _size(self, path: Path, image: Json) -> tuple[int, int]:
        if not path.is_file():
            raise InputError(f'the image {path} is missing')
        return checked_size(path, image.get('width'), image.get('height'))

    def _read(
        self,
        lenses: Callable[[Path], Lens],
        item: tuple[Json, list[tuple[str, int, Json]]],
        findings: Findings,
    ) -> Record:
        image, annotations = item
        dropped: list[str] = []
        with naming(self.ann_file):
            path = Path(self._image_folder, image['file_name'].replace('\\', '/'))
            size = self._size(path, image)
            for name, _, annotation in annotations:
                if not annotation.get('segmentation'):
                    raise InputError(f'{name} has no segmentation, and a box is not an outline')
            segmentations = [annotation['segmentation'] for *_, annotation in annotations]
            objects = [
                (name, label, bool(label == NO_CLASS or a.get('iscrowd') or a.get('ignore')))
                for name, label, a in annotations
            ]
            outlines = read_segmentations(segmentations, [o[0] for o in objects], size, dropped)
            instances = make_instances(outlines, objects, size, dropped)
            lens = {}
            if 'calibration' in image:
                calibration = Path(self._image_folder, image['calibration'].replace('\\', '/'))
                lens['lens'] = lenses(calibration).resized(*size)
        findings.dropped += [f'{self.ann_file}: {message}' for message in dropped]
        record = dict(img_id=image['id'], img_path=str(path), width=size[0], height=size[1])
        camera = {'camera': str(image['camera'])} if 'camera' in image else {}
        return dict(record, instances=instances, **camera, **lens)

    @property
    def _image_folder(self) -> str:
        return self.data_prefix.get('img', self.data_root or '')

    def load_data_list(self) -> list[Record]:
        if not os.path.isfile(self.ann_file):
            raise InputError(
                f'{self.ann_file}: no such annotation file. Point --data-root at the folder that '
                'holds it, or set ann_file in the config.'
            )
        content = read_json(self.ann_file)
        with naming(self.ann_file):
            if not isinstance(content, dict):
                raise InputError('expected an object with images, categories and annotations')
            items = self._own_share(self._group(content))
        return self.read_all(items, partial(self._read, cache(read_lens)))
