"""What every format is read into."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import numpy as np
import shapely

from ...datasets.boxes import Box
from ...datasets.coco_encoding import encode_outline
from ...datasets.coco_file import IGNORE_CLASS
from ...errors import InputError
from ...geometry.outlines import MIN_AREA, clip_outlines
from ...prelabels import mark
from ...progress import track

T = TypeVar('T')
Json = dict[str, Any]

# LabelMe's name for what is no object. It is cut out of shapes, and never becomes a class.
BACKGROUND = '_background_'
MAX_TEXT_BYTES = 64 << 20


@dataclass(frozen=True)
class Options:
    """What settles how a dataset is read. Each is the command's option of the same name.

    Attributes:
        boxes: take boxes as rectangular outlines.
        polygons: take YOLO rows as outlines, though they look like another task's.
        angles: whether a sixth number in YOLO rows is an angle in 'degrees' or 'radians'.
        split: 'train', 'val' or 'test' for folders and subsets of other names.
        images: the folder of images that go with masks.
        masks: the folder of masks.
        class_name: the class of the objects in masks.
        ids: whether the ids in masks are 'objects' or 'classes'.
    """

    boxes: bool = False
    polygons: bool = False
    angles: str | None = None
    split: Mapping[str, str] = field(default_factory=dict)
    images: Path | None = None
    masks: Path | None = None
    class_name: str | None = None
    ids: str | None = None


@dataclass
class Sample:
    """One labelled image.

    Attributes:
        image: its file.
        size: its width and height after EXIF rotation.
        objects: for each, its class's name and COCO's `segmentation`, `bbox` and `area`.
        extras: further keys for the image's record. A `Path` is stored like the image's own.
        origin: the file that the objects came from.
    """

    image: Path
    size: tuple[int, int]
    objects: list[tuple[str, Json]]
    extras: Json = field(default_factory=dict)
    origin: Path | None = None


@dataclass
class Source:
    """A dataset as it is being read.

    Attributes:
        samples: the images read so far.
        classes: the names in the format's own order, if it has a list of them.
        errors: one message for each file that cannot be used.
        remarks: for each kind of thing that was left out or needs a look, every place where.
        inputs: files besides the samples' origins that the output must never replace.
        scratch: holds the images that exist only inside label files.
    """

    samples: list[Sample] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    remarks: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    inputs: list[Path] = field(default_factory=list)
    scratch: TemporaryDirectory[str] | None = None

    def remark(self, kind: str, places: Iterable[object]) -> None:
        for place in places:
            self.remarks[kind].append(str(place))

    def read_all(self, items: Sequence[T], read: Callable[[T], Sample | None]) -> None:
        """Go on past a broken file, so that one run names them all."""
        for item in track(items, 'Reading'):
            try:
                if sample := read(item):
                    self.samples.append(sample)
            except InputError as error:
                self.errors.append(str(error))


def encode_objects(
    outlines: np.ndarray,
    objects: Sequence[tuple[str, str]],
    size: tuple[int, int],
    source: Source,
    boxes: Sequence[Box | None] | None = None,
    models: Sequence[object] | None = None,
) -> list[tuple[str, Json]]:
    """The visible part of valid outlines (n,), given each one's class and its place in messages.

    `boxes` holds the `Box` of each that is only a box, and `models` who drew each outline,
    where a model did.
    """
    encoded, outlines = [], clip_outlines(outlines, *size)
    nothing = [None] * len(objects)
    for outline, (name, place), box, model in zip(
        outlines, objects, boxes or nothing, models or nothing, strict=True
    ):
        if outline.area < MIN_AREA:
            source.remark('shape with no area inside its image, left out', [place])
        elif box and name != IGNORE_CLASS:
            whole = Box.around(shapely.get_coordinates(outline)) if box.turn is None else box
            encoded.append((name, whole.fields()))
        else:
            encoded.append((name, encode_outline(outline, size) | mark(model)))
    return encoded


def read_text(path: Path, limit: int = MAX_TEXT_BYTES) -> str:
    """A UTF-8 file's text, with or without a byte-order mark."""
    if (size := path.stat().st_size) > limit:
        raise InputError(f'it has {size:,} bytes, and the limit is {limit:,}')
    try:
        return path.read_text(encoding='utf-8-sig')
    except UnicodeDecodeError as error:
        raise InputError(f'not UTF-8 text, at byte {error.start}: save it as UTF-8') from error


def read_rows(path: Path) -> list[tuple[int, str]]:
    """A text file's lines with their numbers, but for blank ones."""
    return [(n, row) for n, row in enumerate(read_text(path).splitlines(), 1) if row.strip()]
