"""The WoodScape dataset."""

from collections.abc import Mapping, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

from mmdet.registry import DATASETS

from ..cameras.calibration import read_lens
from ..errors import InputError, naming, require_choice
from ..pairing import Finder, by_stem, fold, list_files
from ..pixels import IMAGE_SUFFIXES
from .base import PolygonDataset, Record
from .grouping import Picture
from .records import Findings
from .splits import require_unseen, seeded_split
from .woodscape_format import CLASS_TAGS, IGNORE_TAGS, KNOWN_TAGS, read_annotation, tag_labels

CAMERAS = ('FV', 'RV', 'MVL', 'MVR')
NO_DATA = """{root}: no WoodScape data here (there is no folder {folder}).
Download "RGB images" and "Instance annotations" from https://woodscape.valeo.com and unpack them as
    {root}/rgb_images/
    {root}/instance_annotations/
    {root}/calibration_data/  (optional)
or point --data-root at your copy. To try synthetic scenes first, run `make demo` in a checkout, or
    mmcrrs make_demo_data data/demo --width 320
    mmcrrs train demo.py"""


class Frames(NamedTuple):
    """A download's files, each by its folded name without the suffix."""

    images: dict[str, Path]
    annotations: dict[str, Path]
    calibrations: dict[str, Path]


def _files(root: Path, names: Sequence[str], suffixes: tuple[str, ...]) -> dict[str, Path] | None:
    """What lies in a folder of these names, or in one inside it. The test set's are not."""
    finder, files, errors = Finder(), dict[str, Path](), list[str]()
    folders, seen = [root], {root.resolve()}
    for parent in folders:
        for folder in filter(None, (finder.find(parent, name) for name in names)):
            if folder.is_dir() and folder.resolve() not in seen:
                seen.add(folder.resolve())
                folders.append(folder)
                for key, path in by_stem(list_files(folder, suffixes), folder, errors).items():
                    if files.setdefault(key, path) != path and _is_frame(key):
                        errors.append(f'{path}: {files[key]} has the same name; remove one')
    if errors:
        raise InputError(errors[0])
    return files if len(folders) > 1 else None


def _is_frame(name: str) -> bool:
    """The archives also hold files such as `class_info.json`."""
    return any(map(str.isdigit, name))


def camera_name(frame: str) -> str | None:
    """The camera that a frame's name ends in."""
    return camera if (camera := frame.rpartition('_')[2].upper()) in CAMERAS else None


def find_frames(root: Path, labels: str = 'instance_annotations', suffix: str = '.json') -> Frames:
    """The files of a download, as it unpacks or with its doubled folders flattened."""
    images = _files(root, ['rgb_images'], IMAGE_SUFFIXES)
    annotations = _files(root, [labels], (suffix,))
    if images is None or annotations is None:
        folder = 'rgb_images' if images is None else labels
        raise InputError(NO_DATA.format(root=root, folder=folder))
    frames = {n: annotations[n] for n in sorted(annotations) if n in images or _is_frame(n)}
    if not frames:
        raise InputError(f'{root}: {labels} holds no file such as 00001_FV{suffix}')
    calibrations = _files(root, ['calibration_data', 'calibration'], ('.json',))
    return Frames(images, frames, calibrations or {})


@DATASETS.register_module()
class WoodScapeDataset(PolygonDataset):
    """`rgb_images/`, `instance_annotations/` and optionally `calibration_data/` under `data_root`.

    Args:
        data_root: each folder may be doubled, as the archives unpack: `rgb_images/rgb_images/`.
        ann_file: a list of images, one name a line. It takes the place of `split`.
        split: 'train', 'val' or 'all'; by stretches of consecutive numbers, and by likeness.
        val_ratio: the share of images in 'val'.
        seed: chooses those images.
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

    def _names(self, frames: Frames) -> list[str]:
        if self.ann_file:
            with naming(self.ann_file):
                lines = Path(self.ann_file).read_text(encoding='utf-8-sig').splitlines()
            names = [fold(PureWindowsPath(line.strip()).stem) for line in lines if line.strip()]
            if repeats := len(names) - len(set(names)):
                self.findings.notes[f'repeated line in {self.ann_file}, read once'] += repeats
            return list(dict.fromkeys(names))
        names = list(frames.annotations)
        if self.split == 'all':
            return names
        pictures = [Picture(f'{name}.png', frames.images.get(name)) for name in names]
        with naming(self.data_root):
            split = seeded_split(pictures, self.val_ratio, self.seed)
        if self.split == 'val':
            require_unseen(split)
        self.findings.split = split.summary
        return [name for name, side in zip(names, split.sides, strict=True) if side == self.split]

    def load_data_list(self) -> list[Record]:
        root, labels = Path(self.data_root or '.'), self._labels()
        images, annotations, lenses = frames = find_frames(root)
        if unlabelled := sorted(images.keys() - annotations.keys()):
            note = f'image without an annotation file, left out (first: {images[unlabelled[0]]})'
            self.findings.notes[note] += len(unlabelled)
        if lenses and (bare := sorted(annotations.keys() - lenses.keys())):
            self.findings.notes[f'image without a calibration file (first: {bare[0]})'] += len(bare)
        ids = {name: position for position, name in enumerate(annotations)}

        def read(name: str, findings: Findings) -> Record:
            if name not in annotations:
                raise InputError(f'{self.ann_file}: {name} has no file in instance_annotations')
            path = annotations[name]
            if name not in images:
                raise InputError(
                    f'{path}: in {root}/rgb_images, its image {path.stem}.png is missing'
                )
            record = read_annotation(path, images[name], labels, findings)
            record.update(img_id=ids[name], img_path=str(images[name]), file_name=images[name].name)
            if camera := camera_name(name):
                record['camera'] = camera
            if name in lenses:
                self.calibrate(record, read_lens(lenses[name]), lenses[name])
            return record

        records = self.read_all(self._names(frames), read)
        seen = KNOWN_TAGS.union(*(record.pop('tags') for record in records))
        if not self.test_mode and (typos := sorted(labels.keys() - seen)):
            raise InputError(
                f'{root}: the configured tags {typos} are neither in this data nor among '
                f"WoodScape's, which are {sorted(KNOWN_TAGS)}"
            )
        return records
