"""Ultralytics YOLO: `data.yaml`, and a text file of `class x1 y1 x2 y2 ...` for each image."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from ...errors import InputError, naming
from ...files import MAX_VERTICES
from ...geometry.outlines import rings_to_outlines
from ...pairing import Finder, fold, list_files, path_parts, walk_files
from ...pixels import IMAGE_SUFFIXES, image_size
from ..records import parse_ring
from .encoding import encode_objects
from .source import Json, Sample, Source, check_object_count, read_text

MAX_YAML_BYTES = 1 << 20
# Coordinates are shares of the image's sides. Farther than this outside it, they must be pixels.
MARGIN = 0.5
_NOTHING: tuple[Any, ...] = (None, '', 'null', '~', [])


def _find_yaml(path: Path) -> Path:
    if path.is_file():
        return path
    files = list_files(path, ('.yaml', '.yml'))
    files = [file for file in files if fold(file.stem) == 'data'] or files
    if len(files) != 1:
        raise InputError(f'{path}: found no data.yaml to name the classes; give its path as SOURCE')
    return files[0]


def _read_settings(path: Path) -> Json:
    try:
        # This loader leaves every value as text. The others turn a class `no` into False.
        settings = yaml.load(read_text(path, MAX_YAML_BYTES), yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise InputError(f'not valid YAML: {error}') from error
    if not isinstance(settings, dict):
        raise InputError('expected keys such as names, train and val')
    return settings


def _class_names(names: Any) -> dict[int, str]:
    pairs = names.items() if isinstance(names, dict) else enumerate(names)
    if isinstance(names, str) or not all(isinstance(name, str) and name for _, name in pairs):
        raise InputError('names must be a list of class names, or a map from numbers to names')
    if isinstance(names, list):
        return dict(enumerate(names))
    return dict(sorted((int(number), name) for number, name in names.items()))


def _locate(entry: str, roots: list[Path], finder: Finder) -> Path | None:
    """Paths are often another machine's or start with a stray `../`, so try their ends too."""
    parts = path_parts(entry.strip())
    tails = [parts[start:] for start in range(len(parts))] or [()]
    return next(filter(None, (finder.find(r, *tail) for tail in tails for r in roots)), None)


def _listed_images(place: Path, roots: list[Path], finder: Finder, source: Source) -> list[Path]:
    """The images in a folder, or in a text file with one a line."""
    if place.is_dir():
        return walk_files(place, IMAGE_SUFFIXES)
    with naming(place):
        lines = [line for line in read_text(place).splitlines() if line.strip()]
    found = {line: _locate(line, [place.parent, *roots], finder) for line in lines}
    source.errors += [f'{place}: the image {line} is missing' for line in found if not found[line]]
    return [image for image in found.values() if image]


def _splits(settings: Json, path: Path, finder: Finder, source: Source) -> dict[Path, str | None]:
    """Each image with the split that it is in. With no separate `val`, none has a split."""
    roots = [path.parent]
    if settings.get('path') not in _NOTHING:
        roots += filter(None, [_locate(settings['path'], roots, finder)])
    images: dict[Path, str | None] = {}
    for split in ('train', 'val', 'test'):
        entries: Any = settings.get(split) or ('images' if split == 'train' else None)
        if entries in _NOTHING:
            continue
        for entry in entries if isinstance(entries, list) else [entries]:
            if not (place := _locate(entry, roots, finder)):
                if split == 'train':
                    raise InputError(f'its training images, {entry}, are missing')
                source.remark('split whose images are missing, left out', [f'{split}: {entry}'])
                continue
            for image in _listed_images(place, roots, finder, source):
                if images.setdefault(Path(os.path.abspath(image)), split) != split:
                    source.remark(f'image listed again under {split}, read once', [image])
    if 'val' not in images.values():
        return {image: None if split == 'train' else split for image, split in images.items()}
    return images


def _images_root(image: Path) -> Path | None:
    return next((parent for parent in image.parents if fold(parent.name) == 'images'), None)


def _label_folder(image: Path, finder: Finder) -> Path:
    """The image's folder with the last `images` in its path changed to `labels`, if it exists."""
    if root := _images_root(image):
        below = image.parent.relative_to(root).parts
        return finder.find(root.parent, 'labels', *below) or image.parent
    return image.parent


def _remark_unused(source: Source, folders: dict[Path, Path]) -> None:
    """Name the files that lie among the listed ones, given each listed image's label folder."""
    used = {sample.origin for sample in source.samples} | folders.keys()
    roots = {_images_root(image) for image, folder in folders.items() if folder != image.parent}
    for root in sorted(filter(None, roots)):
        unused = [path for path in walk_files(root, IMAGE_SUFFIXES) if path not in used]
        source.remark('image that the YAML file does not list, left out', unused)
    for folder in sorted(set(folders.values())):
        unused = [path for path in list_files(folder, ('.txt',)) if path not in used]
        source.remark('label file without a listed image, left out', unused)


def _parse_row(row: str, names: dict[int, str], boxes: bool) -> tuple[str, np.ndarray]:
    """A row's class and its ring (V, 2), in shares of the image's sides."""
    words = row.split(maxsplit=2 * MAX_VERTICES + 1)
    if len(words) > 2 * MAX_VERTICES + 1:
        raise InputError(f'an outline has more vertices than the limit, {MAX_VERTICES:,}')
    label, *values = map(float, words)
    if label not in names:
        raise InputError(f'the class {words[0]} is not among the {len(names)} names')
    if len(values) % 2:
        raise InputError(f'expected a class and x y pairs, got {len(values)} numbers after it')
    ring = parse_ring(values)
    if not (np.abs(ring - 0.5) <= 0.5 + MARGIN).all():
        raise InputError("coordinates must be shares of the image's width and height, from 0 to 1")
    if len(ring) == 2:
        if not boxes:
            raise InputError('this is a box and not an outline. To take it as one, pass --boxes')
        ring = ring[0] + ring[1] * [(-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5)]
    return names[int(label)], ring


def _objects(
    path: Path, size: tuple[int, int], names: dict[int, str], boxes: bool, source: Source
) -> list[tuple[str, Json]]:
    rows = [(n, row) for n, row in enumerate(read_text(path).splitlines(), 1) if row.strip()]
    check_object_count(len(rows))
    rings, objects, seen = [], [], set()
    for number, row in rows:
        with naming(f'line {number}'):
            name, ring = _parse_row(row, names, boxes)
        place = f'{path}: line {number} ({name})'
        if (name, ring.tobytes()) in seen:
            source.remark('repeated row, read once', [place])
            continue
        seen.add((name, ring.tobytes()))
        rings.append([np.round(ring * size, 4)])
        objects.append((name, place))
    return encode_objects(rings_to_outlines(rings), objects, size, source)


def read_yolo(path: Path, boxes: bool = False) -> Source:
    """A dataset by its folder or its YAML file. With `boxes`, a box's row gives a rectangle."""
    source, finder, path = Source(), Finder(), _find_yaml(path)
    with naming(path):
        settings = _read_settings(path)
        names = _class_names(settings['names'])
        splits = _splits(settings, path, finder, source)
    source.classes = list(dict.fromkeys(names.values()))
    folders = {image: _label_folder(image, finder) for image in splits}

    def read(image: Path) -> Sample:
        size, extras = image_size(image), {'split': splits[image]} if splits[image] else {}
        if not (labels := finder.find(folders[image], f'{image.stem}.txt')):
            source.remark('image without a label file, kept as one with no objects', [image])
            return Sample(image, size, [], extras)
        with naming(labels):
            objects = _objects(labels, size, names, boxes, source)
        return Sample(image, size, objects, extras, labels)

    source.read_all(sorted(splits), read)
    _remark_unused(source, folders)
    return source
