"""From a folder in some format to one COCO file: all of it, or nothing."""

import filecmp
import hashlib
import json
import os
import shutil
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from ...datasets.box_fields import is_box
from ...datasets.coco_file import IGNORE_CLASS
from ...errors import InputError, naming, require_choice
from ...files import MAX_JSON_BYTES, atomic_path
from ...pairing import fold
from ...tables import format_table
from .labelme import read_labelme
from .masks import read_masks
from .source import Json, Options, Source
from .voc import read_voc
from .woodscape import read_woodscape
from .yolo import read_yolo
from .yolo_rows import ANGLE_UNITS


class Format(NamedTuple):
    """A format's reader, the `Options` that it takes, and whether a file can be its source."""

    read: Callable[[Path, Options], Source]
    options: tuple[str, ...] = ()
    from_file: bool = False


FORMATS = {
    'labelme': Format(read_labelme, ('boxes', 'split')),
    'yolo': Format(read_yolo, ('boxes', 'polygons', 'angles', 'split'), from_file=True),
    'dota': Format(read_yolo, ('boxes', 'split'), from_file=True),
    'masks': Format(read_masks, ('images', 'masks', 'class_name', 'ids', 'split')),
    'woodscape': Format(read_woodscape, ('boxes',)),
    'voc': Format(read_voc, ('boxes', 'split')),
}
KINDS = tuple(FORMATS)
MAX_PLACES_SHOWN = 5


@dataclass
class Summary:
    """What a conversion wrote, and every place of each kind of thing that it left out."""

    images: int
    objects: dict[str, int]
    remarks: dict[str, list[str]]
    splits: dict[str, int] = field(default_factory=dict)
    boxes: int = 0
    model_labelled: int = 0

    def __str__(self) -> str:
        lines = [format_table(('class', 'objects'), self.objects.items())]
        if self.splits:
            counts = ', '.join(f'{count} {split}' for split, count in self.splits.items())
            lines.append(f"Images in the dataset's own split: {counts}")
        if self.boxes:
            lines.append(
                f'{self.boxes} of these are boxes, which outline_boxes turns into outlines'
            )
        if self.model_labelled:
            lines.append(f'{self.model_labelled} of these are model-labelled')
        for kind, places in self.remarks.items():
            named = [place for place in places if place]
            more = len(named) - MAX_PLACES_SHOWN
            lines += [f'{len(places)} x {kind}', *(f'  {p}' for p in named[:MAX_PLACES_SHOWN])]
            if more > 0:
                lines.append(f'  ... and {more} more')
        return '\n'.join(lines)


def _check(source: Source, folder: Path, out: Path) -> None:
    """Stop on every broken file at once, and on a result that could not be what was meant."""
    owners: dict[Path, Path | None] = {}
    for sample in source.samples:
        owner = owners.setdefault(sample.image.parent.resolve() / sample.image.name, sample.origin)
        if owner != sample.origin:
            source.errors.append(f'{sample.origin}: {owner} labels the same image, {sample.image}')
    inputs = [*source.inputs, *(sample.origin for sample in source.samples if sample.origin)]
    if out.exists() and any(path.exists() and out.samefile(path) for path in inputs):
        source.errors.append(f'{out}: this is one of the label files, so it is never replaced')
    if source.errors:
        heading = f'{len(source.errors)} file(s) cannot be used, so nothing was written:'
        raise InputError('\n  '.join([heading, *source.errors]))
    if not any(sample.objects for sample in source.samples):
        counts = [f'{len(places)} x {kind}' for kind, places in source.remarks.items()]
        raise InputError('\n  '.join([f'{folder}: found no labelled objects', *counts]))


def _count_objects(source: Source) -> dict[str, int]:
    """By class: in the format's own order or else by name, with ignore regions last."""
    counts = Counter(name for sample in source.samples for name, _ in sample.objects)
    names = sorted(source.classes or sorted(counts), key=lambda name: name == IGNORE_CLASS)
    alike = defaultdict(list)
    for name in names:
        alike[fold(name).strip()].append(name)
    spellings = [same for same in alike.values() if len(same) > 1]
    source.remark('class with several spellings, kept as separate classes', spellings)
    return {name: counts[name] for name in [*names, *counts]}


def _to_coco(source: Source, classes: list[str], relative: Callable[[Path], str]) -> Json:
    ids = {name: number for number, name in enumerate(classes, 1)}
    images: list[Json] = []
    annotations: list[Json] = []
    for number, sample in enumerate(source.samples, 1):
        width, height = sample.size
        record = dict(id=number, file_name=sample.image, width=width, height=height)
        pairs = (record | sample.extras).items()
        images.append({key: relative(v) if isinstance(v, Path) else v for key, v in pairs})
        for name, fields in sample.objects:
            keys = dict(id=len(annotations) + 1, image_id=number, category_id=ids[name])
            annotations.append(dict(keys, iscrowd=int(name == IGNORE_CLASS)) | fields)
    categories = [dict(id=number, name=name) for name, number in ids.items()]
    return dict(info={}, licenses=[], categories=categories, images=images, annotations=annotations)


def _free_name(image: Path, target: Path) -> Path:
    """`target`, unless another picture is there. That one may be the user's, so it stays."""
    if not target.exists() or filecmp.cmp(image, target, shallow=False):
        return target
    digest = hashlib.sha256(image.read_bytes()).hexdigest()[:12]
    return _free_name(image, target.with_stem(f'{target.stem}.{digest}'))


def _extractions(source: Source, out: Path, overwrite: bool) -> dict[Path, Path]:
    """Where each image in the source's scratch folder is to go."""
    if not source.scratch:
        return {}
    scratch, folder = Path(source.scratch.name), out.parent.resolve() / f'{out.stem}_images'
    samples = [sample for sample in source.samples if sample.image.is_relative_to(scratch)]
    if samples and folder.exists() and not overwrite:
        raise InputError(f'{folder} exists already: pass --overwrite to add images to it')
    kind = f'image taken from its JSON file and written to {folder}'
    source.remark(kind, (sample.origin for sample in samples))
    return {s.image: _free_name(s.image, folder / s.image.relative_to(scratch)) for s in samples}


def _write(source: Source, classes: list[str], out: Path, overwrite: bool) -> None:
    """Write the COCO file and, to a folder beside it, the images that label files held."""
    home, extractions = out.parent.resolve(), _extractions(source, out, overwrite)

    def relative(path: Path) -> str:
        path = extractions.get(path, path)
        return Path(os.path.relpath(path.parent.resolve() / path.name, home)).as_posix()

    # ASCII, since pycocotools reads a file in whatever encoding the system has.
    text = json.dumps(_to_coco(source, classes, relative), separators=(',', ':'))
    if len(text) > MAX_JSON_BYTES:
        raise InputError(f'{out} would have {len(text):,} bytes; the limit is {MAX_JSON_BYTES:,}')
    with naming(out), atomic_path(out) as partial:
        partial.write_text(text, encoding='ascii')
        for image, target in extractions.items():
            with atomic_path(target) as copy:
                shutil.copyfile(image, copy)


def _options(kind: str, given: Json) -> Options:
    given = {name: value for name, value in given.items() if value}
    if foreign := [name for name in given if name not in FORMATS[kind].options]:
        raise InputError(f'--{foreign[0].replace("_", "-")} is not an option of {kind}')
    if 'ids' in given:
        require_choice('--ids', given['ids'], ('objects', 'classes'))
    if 'angles' in given:
        require_choice('--angles', given['angles'], tuple(ANGLE_UNITS))
    given['split'] = {
        fold(name): require_choice(f'--split {name}', split, ('train', 'val', 'test'))
        for name, split in given.get('split', {}).items()
    }
    given |= {name: Path(given[name]) for name in ('images', 'masks') if name in given}
    return Options(**given)


def convert_dataset(
    kind: str,
    folder: str | Path,
    out: str | Path,
    overwrite: bool = False,
    boxes: bool = False,
    **options: Any,
) -> Summary:
    """Write a dataset as one COCO file, in which each `file_name` is relative to that file.

    Args:
        kind: one of `KINDS`.
        folder: the dataset.
        out: the JSON file to write.
        overwrite: replace `out` if it exists.
        boxes: take boxes as rectangular outlines. Otherwise they are marked as boxes.
        **options: the other `Options` that this kind takes.

    Raises:
        InputError: naming every file that cannot be used. Then nothing is written.
    """
    folder, out = Path(folder), Path(out)
    form = FORMATS[require_choice('kind', kind, KINDS)]
    settings = _options(kind, dict(options, boxes=boxes))
    if out.suffix.lower() != '.json':
        raise InputError(f'{out}: the output must be a .json file')
    if out.exists() and not overwrite:
        raise InputError(f'{out} exists already: pass --overwrite to replace it')
    if not (folder.is_dir() or (form.from_file and folder.is_file())):
        raise InputError(f'{folder}: no such folder')
    source = form.read(folder, settings)
    with source.scratch or nullcontext():
        _check(source, folder, out)
        objects = _count_objects(source)
        _write(source, list(objects), out, overwrite)
    splits = Counter(
        sample.extras['split'] for sample in source.samples if 'split' in sample.extras
    )
    shapes = [fields for sample in source.samples for _, fields in sample.objects]
    count = sum(is_box(fields) and not fields.get('iscrowd') for fields in shapes)
    made = sum('labelled_by' in fields for fields in shapes)
    return Summary(len(source.samples), objects, dict(source.remarks), dict(splits), count, made)
