"""Which images a YOLO dataset has, and in which split."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...errors import InputError, naming
from ...pairing import Finder, fold, path_parts, walk_files
from ...pixels import IMAGE_SUFFIXES
from .source import Json, Source, read_text
from .subsets import folder_splits, listed_splits, subset_split

_NOT_SUBSETS = ('path', 'names', 'nc', 'download')


def images_folder(image: Path) -> Path | None:
    """The last folder in an image's path that has `labels` as its twin."""
    return next((p for p in image.parents if fold(p.name) in ('images', 'jpegimages')), None)


class Locator:
    """Finds paths that are often another machine's, or start with a stray `../`, by their ends."""

    def __init__(self, home: Path, finder: Finder) -> None:
        self._home, self._finder = home, finder
        self._starts: dict[Path, tuple[str, ...]] = {}

    def _may_cut(self, start: tuple[str, ...], end: tuple[str, ...], root: Path) -> bool:
        """Whether `start` can be the other machine's name for `root`."""
        if not start or start[-1] == fold(root.name):
            return True
        bare_image = len(end) == 1 and end[0].lower().endswith(IMAGE_SUFFIXES)
        loses_split = subset_split(start[-1], {}) and not any(subset_split(n, {}) for n in end)
        is_here = any(self._finder.find(folder, start[-1]) for folder in (root, self._home))
        return not (bare_image or is_here or (loses_split and not end[-1].endswith('.txt')))

    def find(self, entry: str, *roots: Path) -> Path | None:
        """What `entry` means below one of the roots. No two different paths mean one file."""
        parts = path_parts(entry.strip())
        for cut in range(len(parts) or 1):
            start = tuple(fold(part) for part in parts[:cut] if part not in ('..', '/'))
            for root in roots:
                found = self._finder.find(root, *parts[cut:])
                if found and self._may_cut(start, parts[cut:], root):
                    found = Path(os.path.abspath(found))
                    return found if self._starts.setdefault(found, start) == start else None
        return None


def find_root(settings: Json, home: Path, finder: Finder, source: Source) -> Path:
    """The folder that `path` names. One that is not on this machine means `home`."""
    if 'path' not in settings:
        return home
    if not isinstance(settings['path'], str):
        raise InputError('path must be one folder')
    root = Locator(home, finder).find(settings['path'], home)
    if root and root.is_dir():
        # A dataset in `data/` with `path: /x/data` may have an unrelated `data/` of its own.
        exact = finder.find(home, *path_parts(settings['path']))
        if exact or walk_files(root, IMAGE_SUFFIXES):
            return root
    source.remark(f'path that is not on this machine, taken to be {home}', [settings['path']])
    return home


def _images_at(place: Path, root: Path, locator: Locator, source: Source) -> set[Path]:
    """The images in a folder, or in a text file with one a line."""
    if place.is_dir():
        return set(walk_files(place, IMAGE_SUFFIXES))
    with naming(place):
        lines = [line.strip() for line in read_text(place).splitlines() if line.strip()]
    found = {line: locator.find(line, place.parent, root) for line in lines}
    source.errors += [f'{place}: the image {line} is missing' for line in found if not found[line]]
    return {image for image in found.values() if image}


def _entries(key: str, value: object, split: str | None) -> list[str]:
    entries: list[Any] = value if isinstance(value, list) else [value]
    if all(isinstance(entry, str) for entry in entries):
        return entries
    if split:
        raise InputError(
            f'{key} must be a folder, a text file that lists images, or a list of them'
        )
    return []


def _subsets(
    settings: Json, root: Path, given: Mapping[str, str], locator: Locator, source: Source
) -> dict[str, set[Path]]:
    """The images under each key. CVAT makes a key of any name that a user gives to a subset."""
    subsets: dict[str, set[Path]] = {}
    # Training comes first, so that it has the first claim on a path that two entries end with.
    for key in sorted(settings, key=lambda key: subset_split(key, given) != 'train'):
        split = subset_split(key, given)
        for entry in [] if key in _NOT_SUBSETS else _entries(key, settings[key], split):
            # Roboflow's `../` never means the folder above, where another export may lie.
            place = locator.find(
                entry.removeprefix('../') if 'roboflow' in settings else entry, root
            )
            is_list = entry.lower().endswith('.txt')
            usable = split or is_list or (place and place.is_dir())
            if images := _images_at(place, root, locator, source) if place and usable else None:
                subsets.setdefault(key, set()).update(images)
            elif split == 'test':  # Roboflow lists one whether or not it has any images.
                source.remark('split whose images are missing, left out', [f'{key}: {entry}'])
            elif (split or is_list) and not source.errors:
                raise InputError(
                    f'the images of {key}, {entry}, are missing: correct that line, or remove it'
                )
    return subsets


def _all_images(root: Path, source: Source) -> set[Path]:
    """Those in `images` folders if there are any, since the rest are then plots and the like."""
    images = walk_files(root, IMAGE_SUFFIXES)
    inside = {image for image in images if images_folder(image.relative_to(root))} or set(images)
    source.remark('image outside an images folder, left out', sorted(set(images) - inside))
    return inside


def find_images(
    settings: Json, root: Path, given: Mapping[str, str], locator: Locator, source: Source
) -> dict[Path, str]:
    """Each image with its split: as listed or, if the lists make no split, by its folders."""
    subsets = _subsets(settings, root, given, locator, source)
    splits = listed_splits(subsets, given, source)
    if 'train' not in splits.values() and not source.errors:
        splits = dict.fromkeys(_all_images(root, source), 'train') | splits
    if set(splits.values()) != {'train'} or any(fold(key) in given for key in subsets):
        return splits
    top = os.path.commonpath([image.parent for image in splits])
    return folder_splits({image: image.relative_to(top) for image in splits}, given)
