"""Any dataset in COCO's format."""

import os
from collections import Counter
from pathlib import Path
from typing import Any

from mmdet.registry import DATASETS

from ..errors import InputError, naming
from ..files import read_json
from .base import PolygonDataset, Record
from .coco_format import read_segmentations
from .records import Findings, checked_size, make_instances

Json = dict[str, Any]


def _check_unique(kind: str, entries: list[Json]) -> None:
    counts = Counter(entry['id'] for entry in entries)
    if repeated := [key for key, count in counts.items() if count > 1]:
        raise InputError(f'several {kind} have the id {repeated[0]!r}')


@DATASETS.register_module()
class CocoPolygonDataset(PolygonDataset):
    """COCO-format instances: polygons in several parts, RLE masks and crowds.

    A label is a class's position in `metainfo['classes']`, matched to the file's categories by
    name. MMDetection's `CocoDataset` follows the file's order instead, and passes over a misspelt
    class. `bbox` and `area` are not needed. An image record may name its `camera`.

    Args:
        ann_file: the JSON file.
        data_prefix: `dict(img=FOLDER)`, which each `file_name` is relative to.
        metainfo: `dict(classes=[...])`. The file's other categories are background.
        **kwargs: as for `PolygonDataset`.
    """

    def _labels(self, names: dict[Any, str]) -> dict[Any, int]:
        classes, found = list(self.metainfo.get('classes') or ()), list(names.values())
        if not classes:
            raise InputError(f'set metainfo=dict(classes=[...]) to some of its categories, {found}')
        if unknown := [name for name in classes if name not in found]:
            raise InputError(
                f'the configured classes {unknown} are not among its categories, {found}'
            )
        return {key: classes.index(name) for key, name in names.items() if name in classes}

    def _group(self, content: Json) -> list[tuple[Json, list[tuple[str, int, Json]]]]:
        """Each image with its wanted annotations, as (name in messages, label, annotation)."""
        _check_unique('images', content['images'])
        _check_unique('categories', content['categories'])
        names = {category['id']: category['name'] for category in content['categories']}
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

    def _read(self, item: tuple[Json, list[tuple[str, int, Json]]], findings: Findings) -> Record:
        image, annotations = item
        dropped: list[str] = []
        with naming(self.ann_file):
            path = Path(self._image_folder, image['file_name'].replace('\\', '/'))
            if not path.is_file():
                raise InputError(f'the image {path} is missing')
            size = checked_size(path, image.get('width'), image.get('height'))
            for name, _, annotation in annotations:
                if not annotation.get('segmentation'):
                    raise InputError(f'{name} has no segmentation, and a box is not an outline')
            segmentations = [annotation['segmentation'] for *_, annotation in annotations]
            objects = [
                (name, label, bool(annotation.get('iscrowd') or annotation.get('ignore')))
                for name, label, annotation in annotations
            ]
            outlines = read_segmentations(segmentations, [o[0] for o in objects], size, dropped)
            instances = make_instances(outlines, objects, size, dropped)
        findings.dropped += [f'{self.ann_file}: {message}' for message in dropped]
        record = dict(img_id=image['id'], img_path=str(path), width=size[0], height=size[1])
        camera = {'camera': str(image['camera'])} if 'camera' in image else {}
        return dict(record, instances=instances, **camera)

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
            items = self._group(content)
        return self.read_all(items, self._read)
