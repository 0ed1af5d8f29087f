"""Which mask goes with which image, and the split that a dataset of masks comes with."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from ...errors import InputError, naming
from ...pairing import Finder, by_stem, fold, list_files, pair_stems, path_parts, walk_files
from ...pixels import IMAGE_SUFFIXES
from .source import Options, Source, read_text
from .subsets import folder_splits, listed_splits, subset_split

# Folded names of folders. Of each kind, the first that a dataset has is read.
IMAGE_FOLDERS = ('images', 'pngimages', 'jpegimages', 'leftimg8bit', 'image', 'imgs', 'img')
INSTANCE_FOLDERS = ('pedmasks', 'segmentationobject', 'gtfine', 'gtcoarse', 'instances')
MASK_FOLDERS = ('masks', *INSTANCE_FOLDERS, 'mask', 'annotations', 'labels', 'segmentationclass')
# What may follow the name that an image and its mask share.
IMAGE_TAG = re.compile(r'[-_.](leftimg8bit|image|img|rgb)$')
MASK_TAG = re.compile(
    r'(_gt(fine|coarse))?[-_.](masks?|gt|seg|segmentation|labels?|instances?|instanceids|jpe?g|png)$'
)
# Cityscapes keeps these beside each mask of instances.
_OTHER_MAPS = re.compile(r'_gt(fine|coarse)_(?!instanceids$)[a-z]+$')
# Cityscapes' archives, and CVAT's export of that format, wrap the two folders in these.
_WRAPPER = re.compile(r'(leftimg8bit|gtfine|gtcoarse)_\w+|imgsfine|gtcoarse')


class Pair(NamedTuple):
    """An image and its mask, with the folders of images and of masks that they are in."""

    image: Path
    mask: Path
    image_folder: Path
    mask_folder: Path


# Each file, by its key, with the folder of images or of masks that it is in.
Files = dict[str, tuple[Path, Path]]


def _named_folders(root: Path, files: list[Path], names: tuple[str, ...]) -> list[Path]:
    """The outermost folders with the first of these names that holds any of the files."""
    parents = {root / p for f in {f.parent for f in files} for p in _lineage(f.relative_to(root))}
    for name in names:
        if found := {folder for folder in parents if fold(folder.name) == name}:
            return sorted(folder for folder in found if not found & set(folder.parents))
    return []


def _lineage(path: Path) -> list[Path]:
    return [path, *path.parents][:-1]


def _given_folder(root: Path, given: Path, finder: Finder) -> Path:
    folder = finder.find(root, *path_parts(str(given))) or given
    if not folder.is_dir():
        raise InputError(f'{given}: no such folder, here or in {root}')
    return Path(os.path.abspath(folder))


def _index(folders: list[Path], root: Path, masks: bool, mixed: bool, source: Source) -> Files:
    """Files by their path less the folder's own name, so `val/images/a` meets `val/masks/a`."""
    found: Files = {}
    for folder in folders:
        above = folder.relative_to(root).parts[:-1] if folder.is_relative_to(root) else ()
        start = ''.join(f'{fold(name)}/' for name in above if not _WRAPPER.fullmatch(fold(name)))
        paths = [
            p for p in walk_files(folder, IMAGE_SUFFIXES) if not _OTHER_MAPS.search(fold(p.stem))
        ]
        if mixed:
            paths = [path for path in paths if bool(MASK_TAG.search(fold(path.stem))) == masks]
        for key, path in by_stem(paths, folder, source.errors).items():
            found[start + key] = (path, folder)
    return found


def _without_start(files: Files) -> Files:
    return {
        fold(p.relative_to(top).with_suffix('').as_posix()): (p, top) for p, top in files.values()
    }


def find_pairs(root: Path, options: Options, source: Source) -> list[Pair]:
    """Every image that has a mask. `root` is absolute."""
    finder = Finder()
    files = [] if options.images and options.masks else walk_files(root, IMAGE_SUFFIXES)
    image_folders, mask_folders = (
        [_given_folder(root, given, finder)] if given else _named_folders(root, files, names)
        for given, names in ((options.images, IMAGE_FOLDERS), (options.masks, MASK_FOLDERS))
    )
    if not mask_folders:  # Then masks may lie among their images.
        mask_folders = image_folders = image_folders or [root]
    mixed = image_folders == mask_folders
    images = _index(image_folders, root, False, mixed, source)
    masks = _index(mask_folders, root, True, mixed, source)
    if len(image_folders) == len(mask_folders) == 1 and (options.images or options.masks):
        images, masks = _without_start(images), _without_start(masks)
    keys = pair_stems(images, masks, IMAGE_TAG, MASK_TAG)
    if not keys:
        raise InputError(
            f'{root}: found no image with a mask of the same name, among {len(images)} images and '
            f'{len(masks)} masks. Give the two folders with --images and --masks'
        )
    paired = set(keys.values())
    source.remark(
        'image without a mask, left out', (images[k][0] for k in images if k not in paired)
    )
    source.remark('mask without an image, left out', (masks[k][0] for k in masks if k not in keys))
    return [Pair(images[i][0], masks[m][0], images[i][1], masks[m][1]) for m, i in keys.items()]


def _lists(pair: Pair, finder: Finder) -> list[Path]:
    """VOC's and CVAT's lists of images, or DAVIS's lists of clips for its latest year."""
    if not (top := finder.find(pair.mask_folder.parent, 'ImageSets')):
        return []
    names = ('Segmentation', '2017', '2016', '480p', '.')
    found = (finder.find(top, name) for name in names)
    return list_files(next(filter(None, found)), ('.txt',))


def _listed_images(path: Path, by_name: Mapping[str, set[Path]]) -> set[Path]:
    """A line is a name, or in DAVIS 2016 the paths of an image and its mask."""
    with naming(path):
        lines = [fold(line.strip()).replace('\\', '/') for line in read_text(path).splitlines()]
    names = [re.sub(r'^/jpegimages/(\S+)\.jpg\s.*', r'\1', line) for line in lines if line]
    return {image for name in names for image in by_name.get(name, ())}


def _by_listed_name(pairs: list[Pair]) -> dict[str, set[Path]]:
    clips, names = defaultdict(set), {}
    for pair in pairs:
        below = pair.image.relative_to(pair.image_folder)
        clips[fold(below.parent.name)].add(pair.image)
        names[fold(below.with_suffix('').as_posix())] = {pair.image}
    return {**clips, **names}


def find_splits(
    pairs: list[Pair], root: Path, given: Mapping[str, str], source: Source
) -> dict[Path, str]:
    """The split of each image to convert: by the lists in `ImageSets`, or else by its folders."""
    finder, subsets = Finder(), defaultdict[str, set[Path]](set)
    for folder in sorted({pair.mask_folder for pair in pairs}):
        own = [pair for pair in pairs if pair.mask_folder == folder]
        by_name = _by_listed_name(own)
        for path in _lists(own[0], finder):
            if images := _listed_images(path, by_name):
                subsets[path.stem] |= images
            elif subset_split(path.stem, given) == 'val' and path.stat().st_size:
                raise InputError(f'{path}: nothing that it lists has an image and a mask')
    if len(subsets) < 2 and not any(subset_split(n, given) in ('val', 'test') for n in subsets):
        tops = {p.image: root if p.image.is_relative_to(root) else p.image_folder for p in pairs}
        with naming(root):
            return folder_splits({i: i.relative_to(top) for i, top in tops.items()}, given)
    with naming(root):
        splits = listed_splits(subsets, given, source)
    unlisted = [pair.image for pair in pairs if pair.image not in splits]
    if 'train' not in splits.values():
        return dict.fromkeys(unlisted, 'train') | splits
    source.remark('image that ImageSets does not list, left out', unlisted)
    return splits
