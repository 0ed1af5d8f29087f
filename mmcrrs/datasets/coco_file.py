"""A COCO file as other tools write it: where its images are, their split, and its crowds."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import unquote

from msgspec import Meta

from ..errors import InputError, Layout, naming, require_layout
from ..files import read_json
from ..pairing import Finder, PathIndex, path_parts, walk_files
from ..pixels import IMAGE_SUFFIXES, check_image_size
from .box_fields import settle_rotated_boxes
from .grouping import Picture
from .splits import Split, seeded_split, split_name

Json = dict[str, Any]

# The category of regions that are neither object nor background, for every class.
IGNORE_CLASS = '__ignore__'
_FLAGS = {'0': False, '0.0': False, 'false': False, 'none': False, '': False}
_FLAGS |= {'1': True, '1.0': True, 'true': True}


Id = int | float | str


class _Image(Layout):
    id: Id
    file_name: str
    width: Id | None = None
    height: Id | None = None
    group: Id | None = None
    calibration: str = ''
    source_file: str | None = None
    source_id: Id = 0
    source_group: Id | None = None
    source_digest: str = ''
    source_fingerprint: Annotated[str, Meta(pattern='^([0-9a-f]{512})?$')] = ''


class _Annotation(Layout):
    image_id: Id
    category_id: Id
    attributes: dict[str, Any] | list[Any] | str | None = None


class _Category(Layout):
    id: Id
    name: Id


class _Tables(Layout):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


def _by_id(kind: str, entries: Sequence[Json]) -> dict[Any, Json]:
    """Images or categories by their ids, which must differ."""
    found = {entry['id']: entry for entry in entries}
    if len(found) < len(entries):
        ((repeated, _),) = Counter(entry['id'] for entry in entries).most_common(1)
        raise InputError(f'several {kind} have the id {repeated!r}')
    return found


def stated_size(image: Json) -> tuple[int, int]:
    """An image record's width and height, for work that does without its file."""
    sides = [str(image.get(key)).removesuffix('.0') for key in ('width', 'height')]
    if not all(side.isdecimal() for side in sides):
        raise InputError(f'{image["file_name"]} needs its width and height, in whole pixels')
    check_image_size(*map(int, sides))
    return int(sides[0]), int(sides[1])


def _flag(annotation: Json, key: str) -> bool:
    """Some exporters write `"0"` or `false`."""
    if (value := _FLAGS.get(str(annotation.get(key)).strip().lower())) is None:
        raise InputError(
            f'annotation {annotation.get("id")}: {key} must be 0 or 1, got {annotation[key]!r}'
        )
    return value


def _is_mask(annotation: Json) -> bool:
    return isinstance(annotation.get('segmentation'), dict)


def _find_by_end(name: str, folder: Path, finder: Finder) -> Path | None:
    """The file at this path or, for a path from some other storage, at the longest end of it."""
    for text in dict.fromkeys([name, unquote(name.rpartition('?d=')[2])]):
        parts = path_parts(text)
        for start in range(len(parts)):
            if parent := finder.find(folder, *parts[start:-1]):
                if (path := finder.find(parent, parts[-1])) and path.is_file():
                    return path
                if set(parts[start:-1]) - {'..', '/'}:
                    break  # Its own folder is here without it, so a namesake is another image.
    return None


class CocoFile:
    """A whole file, read once.

    Attributes:
        images: its image records, and `annotations` its annotations.
        names: its categories' names, by id.
    """

    def __init__(self, path: str | Path, content: Any = None) -> None:
        """`content` stands for the file's own, if it has been parsed already."""
        self.path, self.content = Path(path), read_json(path) if content is None else content
        with naming(path):
            if not isinstance(self.content, dict) or 'annotations' not in self.content:
                raise InputError("not in COCO's format: convert it with convert_dataset first")
            require_layout(self.content, _Tables)
            self.images: list[Json] = list(_by_id('images', self.content['images']).values())
            self.annotations: list[Json] = settle_rotated_boxes(self.content)
            categories = _by_id('categories', self.content['categories'])
            self.names = {key: str(category['name']) for key, category in categories.items()}
            self.file_names = [image['file_name'].replace('\\', '/') for image in self.images]

    def marks_masks_as_crowds(self) -> bool:
        """Whether `iscrowd` only means that a shape is a mask, as it does in CVAT's exports.

        COCO's own crowds are masks too, but an image has at most one of each class.
        """
        with naming(self.path):
            own = [a for a in self.annotations if self.names.get(a['category_id']) != IGNORE_CLASS]
            own = [a for a in own if not a.get('rejected')]  # `outline_boxes` has flagged these.
            flagged = [a for a in own if _flag(a, 'iscrowd')]
            if not flagged or any(_is_mask(a) != _flag(a, 'iscrowd') for a in own):
                return False
            pairs = {(a['image_id'], a['category_id']) for a in flagged}
            from_cvat = all('occluded' in (a.get('attributes') or ()) for a in flagged)
        return from_cvat or len(pairs) < len(flagged) or len(flagged) == len(own)

    def ignored(self, mask_crowds: bool | None = None) -> list[bool]:
        """Whether each annotation is an ignore region. See `CocoPolygonDataset` for the option."""
        if mask_crowds is None:
            mask_crowds = not self.marks_masks_as_crowds()
        with naming(self.path):
            return [
                self.names.get(a['category_id']) == IGNORE_CLASS
                or _flag(a, 'ignore')
                or (_flag(a, 'iscrowd') and (mask_crowds or not _is_mask(a)))
                for a in self.annotations
            ]

    def likely_folders(self) -> list[Path]:
        """Where exporters put the images: beside the file, or beside its folder."""
        home, subset = self.path.parent.resolve(), self.path.stem.removeprefix('instances_')
        roots = [home, home.parent] if home.name.lower() == 'annotations' else [home]
        return [
            root / name for root in roots for name in ('', 'images', f'images/{subset}', subset)
        ]

    def find_folder(self, folders: Iterable[Path]) -> Path | None:
        """The one of these folders that holds the most of the file's first images."""
        finder, names = Finder(), self.file_names[:100]
        folders = [folder for folder in folders if folder.is_dir()]
        for count in (
            lambda folder: sum(os.path.isfile(folder / name) for name in names),
            lambda folder: sum(bool(_find_by_end(name, folder, finder)) for name in names),
        ):
            if any(counts := [count(folder) for folder in folders]):
                return folders[counts.index(max(counts))]
        return None

    def image_folder(self, given: str | Path | None, *fallbacks: Path) -> Path:
        """The folder that the user has given or else a likely one, if it holds any image."""
        folders = [Path(given).resolve()] if given else [*self.likely_folders(), *fallbacks]
        if found := self.find_folder(folders):
            return found
        if not self.images:
            raise InputError(f'{self.path}: it has no images')
        if given and any(map(os.path.isfile, self.locate(folders[0]))):
            return folders[0]
        advice = '' if given else ': give the folder with --images, or --val-images for --val'
        raise InputError(
            f'{self.path}: its image {self.file_names[0]} is not in {folders[0]}{advice}'
        )

    def locate(self, folder: str | Path) -> list[Path]:
        """Each image's file. One that is not found is where its `file_name` says."""
        finder, folder = Finder(), Path(folder)
        stated = [folder / name for name in self.file_names]
        with naming(self.path):
            found = [
                path if os.path.isfile(path) else _find_by_end(name, folder, finder)
                for path, name in zip(stated, self.file_names, strict=True)
            ]
            homeless = not any(path.parent.is_dir() for path in stated if path.parent != folder)
            if homeless and not any(found) and folder.is_dir():  # They may all be further down.
                index = PathIndex((path, path) for path in walk_files(folder, IMAGE_SUFFIXES))
                found = [
                    index.find(name) or index.find(Path(name).name) for name in self.file_names
                ]
            owners: dict[Path, Path] = {}
            for path, own in zip(found, stated, strict=True):
                if path and owners.setdefault(path, own) != own:
                    raise InputError(
                        f'{owners[path]} and {own} would both be the image {path}: put each '
                        'image where its file_name says'
                    )
        return [path or own for path, own in zip(found, stated, strict=True)]

    def marks(self) -> list[str | None]:
        """The split that each image record names, if it names one."""
        stated = [image.get('split', image.get('subset')) for image in self.images]
        for name, mark in zip(self.file_names, stated, strict=True):
            if mark not in (None, '') and not split_name(mark):
                raise InputError(
                    f"{self.path}: the split of {name} must be 'train', 'val' or 'test', got "
                    f'{mark!r}'
                )
        return [split_name(mark) for mark in stated]

    def has_own_split(self) -> bool:
        """Whether the records say which images are for validation. Half a split is an error."""
        marks = self.marks()
        if None in marks and {'train', 'val'} & set(marks):
            raise InputError(
                f'{self.path}: {marks.count(None)} image(s) have no split while the others do, '
                f'first {self.file_names[marks.index(None)]}. Give each one, or set val_ratio '
                "(--val-ratio) to split all but the 'test' images afresh."
            )
        return 'val' in marks

    def pictures(self, paths: Sequence[Path]) -> dict[int, Picture]:
        """What a seeded split places, given each image's file: all but the 'test' images."""
        free = (index for index, mark in enumerate(self.marks()) if mark != 'test')
        return {index: _picture(self.images[index], paths[index]) for index in free}

    def split(self, paths: Sequence[Path], val_ratio: float | None, seed: int) -> Split:
        """The records' own split or, with a `val_ratio`, a seeded one of all but 'test' images."""
        marks = self.marks()
        if val_ratio is None:
            if not self.has_own_split() and None in marks:
                raise InputError(f'{self.path}: set val_ratio, or give every image a split')
            return Split([str(mark) for mark in marks], "The split is the file's own.")
        pictures = self.pictures(paths)
        with naming(self.path):
            sides, summary = seeded_split(list(pictures.values()), val_ratio, seed)
        placed = dict(zip(pictures, sides, strict=True))
        return Split([placed.get(index, 'test') for index in range(len(paths))], summary)


def _picture(image: Json, path: Path) -> Picture:
    group = None if image.get('group') == '' else image.get('group')
    if (source := image.get('source_file')) is None:
        return Picture(image['file_name'], path, group)
    # A view from `warp_dataset` stands for its photo. Earlier releases made that its `group`.
    group = None if group == source.replace('\\', '/') else group
    return Picture(
        source, None, group, image.get('source_group') or None, image.get('source_digest')
    )
