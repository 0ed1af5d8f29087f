"""Any dataset in COCO's format."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from mmdet.registry import DATASETS
from mmengine.logging import print_log

from ..cameras.calibration import read_lens
from ..cameras.lens import Lens
from ..errors import InputError, naming, require_choice
from .base import PolygonDataset, Record
from .boxes import refuse_boxes
from .coco_decoding import read_shapes
from .coco_file import IGNORE_CLASS, CocoFile, Json
from .records import NO_CLASS, Findings, checked_size, make_instances
from .splits import require_unseen


class _Item(NamedTuple):
    """An image with its wanted objects: each one's name in messages, label and ignore flag."""

    image: Json
    path: Path
    objects: list[tuple[str, int, bool]]
    annotations: list[Json]


@DATASETS.register_module()
class CocoPolygonDataset(PolygonDataset):
    """COCO-format instances: polygons in several parts, RLE masks and crowds.

    A label is a class's position in `metainfo['classes']`, matched to the file's categories by
    name. MMDetection's `CocoDataset` follows the file's order instead, and passes over a misspelt
    class. `bbox` and `area` are not needed. An image record may name its `camera`, and its
    `calibration` file, which is relative to the same folder as its `file_name`. Annotations in the
    category `__ignore__` are ignore regions for every class. An object that has only a box is for
    scoring: without `test_mode` it is an error.

    Args:
        ann_file: the JSON file.
        data_prefix: `dict(img=FOLDER)`, which each `file_name` is relative to.
        metainfo: `dict(classes=[...])`. The file's other categories are background.
        split: 'all', or the part of the file to read: 'train', 'val' or 'test'.
        val_ratio: the share of images in 'val'. Without it, each image record names its `split`.
        seed: chooses those images.
        absent_classes: configured classes that this file is known not to have as categories.
        rename: for some of the file's categories, the class that each one is.
        mask_crowds: whether an RLE mask with `iscrowd: 1` is a crowd, as in COCO, or an ordinary
            object, as CVAT writes its brush masks. By default the file tells.
        **kwargs: as for `PolygonDataset`.
    """

    def __init__(
        self,
        *,
        split: str = 'all',
        val_ratio: float | None = None,
        seed: int = 0,
        absent_classes: Sequence[str] = (),
        rename: Mapping[str, str] | None = None,
        mask_crowds: bool | None = None,
        **kwargs: Any,
    ) -> None:
        self.split = require_choice('split', split, ('train', 'val', 'test', 'all'))
        self.val_ratio, self.seed, self.absent_classes = val_ratio, seed, absent_classes
        self.rename, self.mask_crowds = dict(rename or {}), mask_crowds
        super().__init__(**kwargs)

    def _labels(self, names: dict[Any, str]) -> dict[Any, int]:
        if unknown := [name for name in self.rename if name not in names.values()]:
            raise InputError(f'rename has {unknown}, but its categories are {[*names.values()]}')
        names = {key: self.rename.get(name, name) for key, name in names.items()}
        classes, found = list(self.metainfo.get('classes') or ()), list(names.values())
        if not classes:
            raise InputError(f'set metainfo=dict(classes=[...]) to some of its categories, {found}')
        known = (*found, *self.absent_classes, *self.unlabelled)
        if unknown := [name for name in classes if name not in known]:
            raise InputError(
                f'the configured classes {unknown} are not among its categories, {found}'
            )
        labels = {IGNORE_CLASS: NO_CLASS} | {name: label for label, name in enumerate(classes)}
        return {key: labels[name] for key, name in names.items() if name in labels}

    def _items(self, file: CocoFile, paths: Sequence[Path]) -> list[_Item]:
        labels, errors = self._labels(file.names), self.findings.errors
        items = {
            i['id']: _Item(i, path, [], []) for i, path in zip(file.images, paths, strict=True)
        }
        if self.mask_crowds is None and file.marks_masks_as_crowds():
            print_log(
                f"{self.ann_file}: its masks have iscrowd: 1, as CVAT's do, and are read as "
                'objects. If they are crowds, set mask_crowds=True in the dataset.',
                'current',
            )
        flagged = zip(file.annotations, file.ignored(self.mask_crowds), strict=True)
        for position, (annotation, ignored) in enumerate(flagged):
            name = f'annotation {annotation.get("id", position)}'
            image, category = annotation['image_id'], annotation['category_id']
            if image not in items:
                errors.append(f'{self.ann_file}: {name} has no image {image!r}')
            elif category not in file.names:
                errors.append(f'{self.ann_file}: {name} has no category {category!r}')
            elif category in labels:
                name += f' ({file.names[category]} in {items[image].image["file_name"]})'
                items[image].objects.append((name, labels[category], ignored))
                items[image].annotations.append(annotation)
            else:
                note = f'{file.names[category]!r}, not configured and so background'
                self.findings.notes[note] += 1
        return list(items.values())

    def _sides(self, file: CocoFile, paths: Sequence[Path]) -> list[str]:
        if self.split == 'all':
            return ['all'] * len(paths)
        split = file.split(paths, self.val_ratio, self.seed)
        if self.split == 'val' and self.val_ratio is not None:
            require_unseen(split)
        self.findings.split = split.summary
        return split.sides

    def _locate(self, file: CocoFile) -> list[Path]:
        return file.locate(self._image_folder)

    def _size(self, path: Path, image: Json) -> tuple[int, int]:
        if not path.is_file():
            raise InputError(f'the image {path} is missing')
        return checked_size(path, image.get('width'), image.get('height'))

    def _read(self, lenses: Callable[[Path], Lens], item: _Item, findings: Findings) -> Record:
        image, path, objects, annotations = item
        names, dropped = [name for name, *_ in objects], list[str]()
        with naming(self.ann_file):
            size = self._size(path, image)
            outlines, extras = read_shapes(annotations, names, size, dropped)
            record = dict(img_id=image['id'], img_path=str(path), width=size[0], height=size[1])
            record['instances'] = make_instances(outlines, objects, size, dropped, extras)
            record.update(
                {
                    key: str(image[key])
                    for key in ('file_name', 'camera', 'source_digest', 'source_fingerprint')
                    if key in image
                }
            )
            if 'calibration' in image:
                calibration = Path(self._image_folder, image['calibration'].replace('\\', '/'))
                self.calibrate(record, lenses(calibration), calibration)
        findings.dropped += [f'{self.ann_file}: {message}' for message in dropped]
        return record

    @property
    def _image_folder(self) -> str:
        return self.data_prefix.get('img', self.data_root or '')

    def load_data_list(self) -> list[Record]:
        if not os.path.isfile(self.ann_file):
            raise InputError(
                f'{self.ann_file}: no such annotation file. Point --data-root at the folder that '
                'holds it, or set ann_file in the config.'
            )
        file = CocoFile(self.ann_file)
        paths = self._locate(file)
        with naming(self.ann_file):
            items = self._items(file, paths)
        pairs = zip(items, self._sides(file, paths), strict=True)
        own = [item for item, side in pairs if side == self.split]
        if not self.test_mode:
            objects = (zip(item.annotations, item.objects, strict=True) for item in own)
            try:
                counted = (a for pairs in objects for a, (*_, skip) in pairs if not skip)
                refuse_boxes(file, counted, self._image_folder)
            except InputError as error:
                self.findings.errors.insert(0, f'{self.ann_file}: {error}')
        return self.read_all(own, partial(self._read, cache(read_lens)))
