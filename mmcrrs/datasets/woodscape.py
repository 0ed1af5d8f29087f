"""The WoodScape dataset."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

from mmdet.registry import DATASETS

from ..errors import InputError, naming, require_choice
from ..geometry.calibration import read_lens
from ..pairing import list_files
from ..pixels import IMAGE_SUFFIXES
from .base import PolygonDataset, Record
from .records import Findings
from .splits import validation_mask
from .woodscape_format import CLASS_TAGS, IGNORE_TAGS, KNOWN_TAGS, read_annotation, tag_labels

# Neighbouring numbers can show one scene, so a split keeps this many together.
BLOCK = 40
CAMERAS = ('FV', 'RV', 'MVL', 'MVR')
NO_DATA = """{root}: no WoodScape data here (there is no folder {folder}).
Download "RGB images" and "Instance annotations" from https://woodscape.valeo.com and unpack them as
    {root}/rgb_images/00001_FV.png ...
    {root}/instance_annotations/00001_FV.json ...
    {root}/calibration_data/00001_FV.json ...  (optional)
or point --data-root at your copy. To try synthetic scenes first, run `make demo` in a checkout, or
    mim run mmcrrs make_demo_data data/demo --width 320
    mim train mmcrrs demo.py"""


def _by_name(folder: Path, suffixes: tuple[str, ...]) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for path in list_files(folder, suffixes):
        if files.setdefault(path.stem.lower(), path) != path:
            raise InputError(f'{path}: {files[path.stem.lower()].name} has the same name')
    return files


def _blocks(names: Sequence[str], val_ratio: float) -> list[int]:
    """The block of consecutive numbers that each name is in. Small sets get smaller blocks."""
    matches = [re.match(r'\d{1,9}', name) for name in names]
    numbers = [int(match[0]) if match else position for position, match in enumerate(matches)]
    wanted = int(len(set(numbers)) * min(val_ratio, 1 - val_ratio))
    block = min(BLOCK, max(1, wanted - wanted % len(CAMERAS)))
    return [number // block for number in numbers]


@DATASETS.register_module()
class WoodScapeDataset(PolygonDataset):
    """`rgb_images/`, `instance_annotations/` and optionally `calibration_data/` under `data_root`.

    Args:
        ann_file: a list of images, one name a line. It takes the place of `split`.
        split: 'train', 'val' or 'all'; by blocks of consecutive numbers.
        val_ratio: the share of images in 'val'.
        seed: chooses the blocks.
        class_tags: the tags of each class. Its keys are the classes, unless `metainfo` picks some.
        ignore_tags: tags that mark a region as neither object nor background.
        **kwargs: as for `PolygonDataset`.
    """

    METAINFO = {'classes': tuple(CLASS_TAGS)}

    def __init__(
        self,
        *,
        split: str = 'all',
        val_ratio: float = 0.05,
        seed: int = 0,
        class_tags: Mapping[str, Sequence[str]] = CLASS_TAGS,
        ignore_tags: Sequence[str] = IGNORE_TAGS,
        **kwargs: Any,
    ) -> None:
        self.split = require_choice('split', split, ('train', 'val', 'all'))
        self.val_ratio, self.seed = val_ratio, seed
        self.class_tags, self.ignore_tags = class_tags, ignore_tags
        metainfo = {'classes': tuple(class_tags), **(kwargs.pop('metainfo', None) or {})}
        super().__init__(metainfo=metainfo, **kwargs)

    def _labels(self) -> dict[str, int]:
        classes = self.metainfo['classes']
        if unknown := [name for name in classes if name not in self.class_tags]:
            raise InputError(
                f'{self.data_root}: the configured classes {unknown} are not among its classes, '
                f'{list(self.class_tags)}. Correct the name, or define it in class_tags.'
            )
        return tag_labels([self.class_tags[name] for name in classes], self.ignore_tags)

    def _names(self, annotated: list[str]) -> list[str]:
        if self.ann_file:
            with naming(self.ann_file):
                lines = Path(self.ann_file).read_text(encoding='utf-8-sig').splitlines()
            names = [PureWindowsPath(line.strip()).stem.lower() for line in lines if line.strip()]
            if repeats := len(names) - len(set(names)):
                self.findings.notes[f'repeated line in {self.ann_file}, read once'] += repeats
            return list(dict.fromkeys(names))
        if self.split == 'all':
            return annotated
        with naming(self.data_root):
            held = validation_mask(_blocks(annotated, self.val_ratio), self.val_ratio, self.seed)
        return [n for n, val in zip(annotated, held, strict=True) if val == (self.split == 'val')]

    def load_data_list(self) -> list[Record]:
        root, labels = Path(self.data_root or '.'), self._labels()
        for folder in ('rgb_images', 'instance_annotations'):
            if not (root / folder).is_dir():
                raise InputError(NO_DATA.format(root=root, folder=folder))
        images = _by_name(root / 'rgb_images', IMAGE_SUFFIXES)
        annotations = _by_name(root / 'instance_annotations', ('.json',))
        calibrated = (root / 'calibration_data').is_dir()
        lenses = _by_name(root / 'calibration_data', ('.json',)) if calibrated else {}
        if unlabelled := sorted(images.keys() - annotations.keys()):
            note = f'image without an annotation file, left out (first: {images[unlabelled[0]]})'
            self.findings.notes[note] += len(unlabelled)
        ids = {name: position for position, name in enumerate(sorted(annotations))}

        def read(name: str, findings: Findings) -> Record:
            if name not in annotations:
                raise InputError(f'{self.ann_file}: {name} has no file in instance_annotations')
            path = annotations[name]
            if name not in images:
                raise InputError(f'{path}: its image {root}/rgb_images/{path.stem}.png is missing')
            record = read_annotation(path, images[name], labels, findings)
            record.update(img_id=ids[name], img_path=str(images[name]))
            if (camera := name.rpartition('_')[2].upper()) in CAMERAS:
                record['camera'] = camera
            if name in lenses:
                record['lens'] = read_lens(lenses[name]).resized(record['width'], record['height'])
            return record

        records = self.read_all(self._names(list(ids)), read)
        seen = KNOWN_TAGS.union(*(record.pop('tags') for record in records))
        if not self.test_mode and (typos := sorted(labels.keys() - seen)):
            raise InputError(
                f'{root}: the configured tags {typos} are neither in this data nor among '
                f"WoodScape's, which are {sorted(KNOWN_TAGS)}"
            )
        return records
