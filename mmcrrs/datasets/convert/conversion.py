"""From a folder in some format to one COCO file: all of it, or nothing."""

import json
import os
import shutil
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ...errors import InputError, naming, require_choice
from ...files import MAX_JSON_BYTES, atomic_path
from ...pairing import fold
from ...tables import format_table
from ..coco import IGNORE_CLASS
from .labelme import read_labelme
from .masks import read_masks
from .source import Json, Source
from .woodscape import read_woodscape
from .yolo import read_yolo

KINDS = ('labelme', 'yolo', 'masks', 'woodscape')
MAX_PLACES_SHOWN = 5


@dataclass
class Summary:
    """What a conversion wrote, and every place of each kind of thing that it left out."""

    images: int
    objects: dict[str, int]
    remarks: dict[str, list[str]]

    def __str__(self) -> str:
        lines = [format_table(('class', 'objects'), self.objects.items())]
        for kind, places in self.remarks.items():
            named = [place for place in places if place]
            more = len(named) - MAX_PLACES_SHOWN
            lines += [f'{len(places)} x {kind}', *(f'  {p}' for p in named[:MAX_PLACES_SHOWN])]
            lines += [f'  ... and {more} more'] * (more > 0)
        return '\n'.join(lines)


def _check(source: Source, folder: Path, out: Path) -> None:
    """Stop on every broken file at once, and on a result that could not be what was meant."""
    owners: dict[Path, Path | None] = {}
    for sample in source.samples:
        owner = owners.setdefault(sample.image.parent.resolve() / sample.image.name, sample.origin)
        if owner != sample.origin:
            source.errors.append(f'{sample.origin}: {owner} labels the same image, {sample.image}')
        if sample.origin and out.exists() and out.samefile(sample.origin):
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
            annotations.append(dict(keys, iscrowd=int(name == IGNORE_CLASS), **fields))
    categories = [dict(id=number, name=name) for name, number in ids.items()]
    return dict(info={}, licenses=[], categories=categories, images=images, annotations=annotations)


def _write(source: Source, classes: list[str], out: Path, scratch: Path, overwrite: bool) -> None:
    """Write the COCO file and, to a folder beside it, the images that were put in `scratch`."""
    home = out.parent.resolve()
    extracted = home / f'{out.stem}_images'
    if embedded := [s.origin for s in source.samples if s.image.is_relative_to(scratch)]:
        if extracted.exists() and not overwrite:
            raise InputError(f'{extracted} exists already: pass --overwrite to write images there')
        source.remark(f'image taken from its JSON file and written to {extracted}', embedded)

    def relative(path: Path) -> str:
        if path.is_relative_to(scratch):
            path = extracted / path.relative_to(scratch)
        return Path(os.path.relpath(path.parent.resolve() / path.name, home)).as_posix()

    # ASCII, since pycocotools reads a file in whatever encoding the system has.
    text = json.dumps(_to_coco(source, classes, relative), separators=(',', ':'))
    if len(text) > MAX_JSON_BYTES:
        raise InputError(f'{out} would have {len(text):,} bytes; the limit is {MAX_JSON_BYTES:,}')
    with naming(out), atomic_path(out) as partial:
        partial.write_text(text, encoding='ascii')
        if embedded:
            shutil.copytree(scratch, extracted, dirs_exist_ok=True)


def convert_dataset(
    kind: str, folder: str | Path, out: str | Path, overwrite: bool = False, boxes: bool = False
) -> Summary:
    """Write a dataset as one COCO file, in which each `file_name` is relative to that file.

    Args:
        kind: one of `KINDS`.
        folder: the dataset.
        out: the JSON file to write.
        overwrite: replace `out` if it exists.
        boxes: for 'yolo', take a row that holds only a box as a rectangle.

    Raises:
        InputError: naming every file that cannot be used. Then nothing is written.
    """
    folder, out = Path(folder), Path(out)
    require_choice('kind', kind, KINDS)
    if boxes and kind != 'yolo':
        raise InputError('--boxes is only for yolo')
    if out.suffix.lower() != '.json':
        raise InputError(f'{out}: the output must be a .json file')
    if out.exists() and not overwrite:
        raise InputError(f'{out} exists already: pass --overwrite to replace it')
    if not (folder.is_dir() or (kind == 'yolo' and folder.is_file())):
        raise InputError(f'{folder}: no such folder')
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary, 'images')
        readers = {
            'labelme': lambda: read_labelme(folder, scratch),
            'yolo': lambda: read_yolo(folder, boxes),
            'masks': lambda: read_masks(folder),
            'woodscape': lambda: read_woodscape(folder),
        }
        source = readers[kind]()
        _check(source, folder, out)
        objects = _count_objects(source)
        _write(source, list(objects), out, scratch, overwrite)
    return Summary(len(source.samples), objects, dict(source.remarks))
