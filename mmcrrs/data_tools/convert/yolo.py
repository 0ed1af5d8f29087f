"""YOLO: a text file of `class x1 y1 x2 y2 ...` for each image. DOTA has the same folders."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ...errors import InputError, naming
from ...pairing import Finder, fold, list_files, walk_files
from ...pixels import IMAGE_SUFFIXES, image_size
from ...prelabels import read_ledger
from . import dota
from .source import Json, Options, Sample, Source
from .subsets import mark_splits
from .yolo_images import Locator, find_images, find_root, images_folder
from .yolo_rows import RowForms, angle_unit, box_kinds, other_task, read_objects
from .yolo_settings import (
    class_names,
    find_settings,
    implied_settings,
    is_class_list,
    read_class_list,
    read_settings,
)

# Each image with its label file, if it has one.
Labels = dict[Path, Path | None]


def _find_labels(images: Iterable[Path], finder: Finder) -> Labels:
    """In the twin of each image's folder under `labels` or DOTA's name, or in or below its own."""

    def places(image: Path) -> Iterator[tuple[Path, tuple[str, ...]]]:
        if top := images_folder(image):
            below = image.parent.relative_to(top).parts
            yield from ((top.parent, (twin, *below)) for twin in ('labels', dota.FOLDER))
        yield from ((image.parent, own) for own in ((), ('labels',), (dota.FOLDER,)))

    def find(image: Path) -> Path | None:
        found = (finder.find(top, *parts, f'{image.stem}.txt') for top, parts in places(image))
        return next(filter(None, found), None)

    return {image: find(image) for image in images}


def _check_shared(labels: Labels, source: Source) -> None:
    owners: dict[Path, Path] = {}
    for image, path in labels.items():
        if path and owners.setdefault(path, image) != image:
            source.errors.append(f'{path}: it could label {owners[path]} or {image}; rename one')


def _check_misplaced(labels: Labels, root: Path, finder: Finder, source: Source) -> None:
    """An image has no objects only if no label file that is left over has its name."""
    if all(labels.values()):
        return
    others = _find_labels(set(walk_files(root, IMAGE_SUFFIXES)) - labels.keys(), finder)
    spare = set(walk_files(root, ('.txt',))) - {*labels.values(), *others.values()}
    by_name = {fold(path.stem): path for path in sorted(spare) if path.stat().st_size}
    for image in (image for image, path in labels.items() if not path):
        if path := by_name.get(fold(image.stem)) or by_name.get(fold(image.name)):
            source.errors.append(
                f'{image}: {path} may hold its labels, but they belong in {image.stem}.txt beside '
                'it or in the same place under labels. If it has no objects, save an empty one'
            )


def _check_unlabelled(labels: Labels, splits: dict[Path, str], source: Source) -> None:
    for split in ('train', 'val'):
        images = [image for image in labels if splits[image] == split]
        if images and not any(labels[image] for image in images):
            source.errors.append(f'{images[0].parent}: no {split} image has a label file')


def _remark_unused(labels: Labels, lists: set[str], source: Source) -> None:
    """Name the files that lie among the listed ones."""
    for top in sorted(set(filter(None, map(images_folder, labels)))):
        unused = [path for path in walk_files(top, IMAGE_SUFFIXES) if path not in labels]
        source.remark('image that the dataset does not list, left out', unused)
    used = set(filter(None, labels.values()))
    for folder in sorted({path.parent for path in used}):
        unused = [p for p in list_files(folder, ('.txt',)) if p not in used and p.name not in lists]
        unused = [path for path in unused if not is_class_list(path)]
        source.remark('label file without a listed image, left out', unused)


def _describe(path: Path, home: Path, finder: Finder, source: Source) -> tuple[Json, Path]:
    """The settings, with a file of names read in, and the folder that their paths start from."""
    if not (file := find_settings(path)):
        named = dict(names=read_class_list(path)) if path.is_file() else {}
        root = home.parent if fold(home.name) == 'labels' else home
        return implied_settings(root) | named, root
    with naming(file):
        settings = read_settings(file)
        root = find_root(settings, home, finder, source)
    names = settings.get('names')
    if isinstance(names, str) and (listed := Locator(home, finder).find(names, root, home)):
        settings['names'] = read_class_list(listed)
    return settings, root


def _row_forms(files: Sequence[Path], options: Options, source: Source) -> RowForms:
    if not options.polygons and (task := other_task(files)):
        raise InputError(
            f'{files[0]}: the rows of this dataset each hold {task}, and not an outline. If they '
            'are outlines after all, pass --polygons'
        )
    kinds = {} if options.boxes else {2: 'upright'} if options.polygons else box_kinds(files)
    if not (angles := options.angles) and (angles := angle_unit(files)):
        source.remark(f'dataset whose boxes have an angle, read as {angles} clockwise', [''])
    return RowForms(kinds, angles)


def read_yolo(path: Path, options: Options) -> Source:
    """A dataset by its folder, or by the file that describes it."""
    source, finder = Source(), Finder()
    home = Path(os.path.abspath(path.parent if path.is_file() else path))
    settings, root = _describe(path, home, finder, source)
    with naming(described := find_settings(path) or path):
        splits = find_images(settings, root, options.split, Locator(home, finder), source)
    labels = _find_labels(sorted(splits), finder)
    dota_files = set(filter(dota.is_dota, filter(None, labels.values())))
    with naming(described):
        names = class_names(settings, root, needed=not dota_files)  # DOTA's rows name their own.
    source.classes = list(dict.fromkeys(names.values()))
    files = [file for file in labels.values() if file and file not in dota_files]
    models = {stem: entry.labelled_by for stem, entry in read_ledger(root).items()}
    forms = _row_forms(files, replace(options, polygons=True) if models else options, source)
    _check_shared(labels, source)
    _check_misplaced(labels, root, finder, source)
    _check_unlabelled(labels, splits, source)

    def read(image: Path) -> Sample:
        size, file = image_size(image), labels[image]
        if not file:
            source.remark('image without a label file, taken to have no objects', [image])
            return Sample(image, size, [])
        with naming(file):
            if file in dota_files:
                objects = dota.read_dota_objects(file, size, names, options.boxes, source)
            else:
                model = models.get(fold(file.stem))
                objects = read_objects(file, size, names, forms, model, source)
        return Sample(image, size, objects, origin=file)

    source.read_all(list(labels), read)
    mark_splits(source, splits)
    _remark_unused(labels, {Path(str(value)).name for value in settings.values()}, source)
    return source
