"""The data to train and to validate on."""

import math
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ...cameras.image_circle import find_circle
from ...checkpoints.history import History
from ...compat.checkpoint_loading import read_file
from ...datasets.boxes import rectangle
from ...datasets.coco_decoding import read_segmentations
from ...datasets.coco_file import IGNORE_CLASS, CocoFile, Json
from ...datasets.looks import record_looks
from ...errors import InputError
from ...pairing import plain_name
from ...pixels import image_size, read_image
from ...tables import format_table

DEFAULT_VAL_RATIO = 0.2
SIZE_SAMPLE, FISHEYE_SAMPLE = 2000, 9


@dataclass
class Part:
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

    def is_fisheye(self) -> bool:
        """Whether most of a few of its images have a calibration or an image circle."""
        pairs = zip(self.file.images, self.paths, strict=True)
        own, signs = [pair for pair in pairs if pair[0]['id'] in self.image_ids], []
        for image, path in own[:: 1 + len(own) // FISHEYE_SAMPLE]:
            with suppress(InputError):
                signs.append(bool('calibration' in image or find_circle(read_image(path))))
        return 2 * sum(signs) > len(signs)

    def is_known_to(self, shipped: str) -> bool:
        """Whether a shipped model was trained on any of these images."""
        history = History.from_meta(read_file(shipped)['meta'])
        pairs = zip(self.file.images, self.paths, strict=True)
        own = [dict(image, img_path=path) for image, path in pairs if image['id'] in self.image_ids]
        return any(map(history.knows_look, record_looks(own)))

    def only(self, side: str, sides: Sequence[str]) -> 'Part':
        pairs = zip(self.file.images, sides, strict=True)
        return replace(self, image_ids={image['id'] for image, own in pairs if own == side})


def read_part(path: str | Path, folder: str | Path | None, *fallbacks: Path) -> Part:
    """A whole COCO file, with the likely folder that holds its images."""
    file = CocoFile(path)
    found = file.image_folder(folder, *fallbacks)
    return Part(file, found, file.locate(found), {image['id'] for image in file.images})


def split_file(whole: Part, val_ratio: float | None, seed: int) -> tuple[Part, Part, Json, str]:
    """Both shares of one file, the dataset's arguments that give them, and how they were chosen."""
    if val_ratio is None and not whole.file.has_own_split():
        val_ratio = DEFAULT_VAL_RATIO
    sides, summary = whole.file.split(whole.paths, val_ratio, seed)
    if 'train' not in sides:
        raise InputError(f"{whole.path}: no image is in 'train'. To split it, pass --val-ratio.")
    arguments = {} if val_ratio is None else dict(val_ratio=val_ratio, seed=seed)
    return whole.only('train', sides), whole.only('val', sides), arguments, summary


def pair_files(train: Part, val: Part) -> tuple[Part, Part, None, str]:
    """As `split_file`, for two files."""
    if held := {'val', 'test'} & set(train.file.marks()):
        raise InputError(
            f'{train.path}: some of its images are marked {" or ".join(sorted(held))}, and with '
            '--val all would be trained on. Leave out --val, or those images.'
        )
    return train, val, None, f'Validation is on {val.path}.'


def choose_classes(whole: Part, wanted: Sequence[str] | None) -> list[str]:
    """The wanted categories or, by default, all that have objects."""
    found = [name for name in dict.fromkeys(whole.file.names.values()) if name != IGNORE_CLASS]
    if unknown := [name for name in wanted or () if name not in found]:
        raise InputError(f'{whole.path}: the classes {unknown} are not among its own, {found}')
    counts = whole.count_objects()
    classes = list(dict.fromkeys(wanted or [name for name in found if counts[name]]))
    if not any(counts[name] for name in classes):
        raise InputError(f'{whole.path}: it has no objects to train on')
    return classes


def describe(classes: list[str], train: Part, val: Part, summary: str, kept: Sequence[str]) -> str:
    """A table of the objects on each side, and what the user should know of them."""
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
    others = [name for name in others if plain_name(name) not in map(plain_name, kept)]
    for text, names in (
        ('Categories that are not classes, and so background', others),
        ('No objects to learn from', [name for name in classes if not trained[name]]),
        ('No objects to score in val', [name for name in classes if not held[name]]),
    ):
        if names:
            lines.append(f'{text}: {names}')
    return '\n'.join(lines)
