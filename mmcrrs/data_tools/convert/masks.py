"""Masks: for each image a PNG file in which every object has its own id or colour."""

import os
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ...datasets.coco_encoding import encode_ids
from ...datasets.coco_file import IGNORE_CLASS
from ...errors import InputError, naming
from ...files import check_object_count
from ...pairing import Finder, fold
from ...pixels import Header, read_header
from . import mask_classes
from .mask_classes import PER_LABEL, VOC_VOID, Classes, read_classes
from .mask_files import INSTANCE_FOLDERS, Pair, find_pairs, find_splits
from .mask_pixels import Mask, harden, id_text, piece_areas, pieces, read_mask
from .source import BACKGROUND, Json, Options, Sample, Source
from .subsets import mark_splits

DEFAULT_CLASS = 'object'
# An id is scattered if its second piece has this share of the area of its first.
SECOND_PIECE = 0.1
# Things in front cut some objects in pieces, but not this share of them.
MOST_SCATTERED = 1 / 3


@dataclass
class Scan:
    """What one mask holds. What its ids mean is decided once all the masks are known.

    Attributes:
        regions: each id with its encoding, or with that of each of its pieces.
        classes: the user's classes for this mask alone.
        implied: the classes that the dataset's own format gives to ids.
        scattered: the ids that could each be several objects.
    """

    pair: Pair
    size: tuple[int, int]
    regions: list[tuple[int, Json]]
    classes: Classes
    implied: dict[int, str] = field(default_factory=dict)
    scattered: set[int] = field(default_factory=set)

    @property
    def values(self) -> set[int]:
        return {value for value, _ in self.regions}


def _holds_instances(pair: Pair) -> bool:
    """Whether the layout itself says that an id is an object. The second case is DAVIS."""
    folders = fold(pair.image_folder.name), fold(pair.mask_folder.name)
    return folders[1] in INSTANCE_FOLDERS or folders == ('jpegimages', 'annotations')


def _is_scattered(ids: np.ndarray, value: int, fields: Json) -> bool:
    areas = piece_areas(ids, value, fields['bbox'])
    return len(areas) > 1 and areas[1] >= SECOND_PIECE * areas[0]


def _void(pair: Pair, mask: Mask, values: list[int]) -> dict[int, str]:
    """VOC and DAVIS mark borders and doubtful pixels with the last entry of their palette."""
    voc_palette = mask.palette is not None and mask.palette[1:2].tolist() == [[128, 0, 0]]
    if voc_palette or fold(pair.mask_folder.name).startswith('segmentation'):
        return {value: IGNORE_CLASS for value in VOC_VOID if value in values}
    return {}


def _voc_classes(
    pair: Pair, ids: np.ndarray, values: list[int], image: Header, finder: Finder
) -> dict[int, str]:
    """Each id's class in the mask of the same name in `SegmentationClass`, if there is one."""
    home, below = pair.mask_folder.parent, pair.mask.relative_to(pair.mask_folder).parts
    folder = finder.find(home, 'SegmentationClass')
    if not folder or not fold(pair.mask_folder.name).startswith('segmentation'):
        return {}
    if not (path := finder.find(folder, *below)):
        raise InputError(f'it has no class mask in {folder}: add one, or pass --class-name')
    labels = mask_classes.read_label_map(finder.find(home, 'labelmap.txt'))
    header = read_header(path)
    with naming(path):
        mask = read_mask(path, header, image)
    under = {value: mask_classes.commonest_id(mask.ids[ids == value]) for value in values}
    return {value: mask_classes.label_name(own, mask, labels) for value, own in under.items()}


def _scan(pair: Pair, options: Options, has_classes: bool, finder: Finder) -> Scan:
    image, header = read_header(pair.image), read_header(pair.mask)
    classes = read_classes(finder.find(pair.mask.parent, f'{pair.mask.stem}.json'))
    with naming(pair.mask):
        mask = read_mask(pair.mask, header, image)
        ids = mask.ids if mask.palette is not None else harden(mask.ids)
        found = dict(encode_ids(ids))
        scan = Scan(pair, image[:2], list(found.items()), classes, _void(pair, mask, list(found)))
        if not (options.class_name or classes or has_classes):
            values = [value for value in found if value not in scan.implied]
            scan.implied |= _voc_classes(pair, ids, values, image, finder)
        if options.ids == 'classes':
            scan.regions = [(v, fields) for v in found for _, fields in encode_ids(pieces(ids, v))]
            check_object_count(len(scan.regions))
        elif not options.ids and not _holds_instances(pair):
            scan.scattered = {v for v, fields in found.items() if _is_scattered(ids, v, fields)}
    return scan


class Namer:
    """Gives ids their classes: the user's first, then the format's own, then the default."""

    def __init__(
        self, scans: list[Scan], shared: Classes, options: Options, finder: Finder
    ) -> None:
        self._shared, self._options = shared, options
        self._any_classes = bool(shared) or any(scan.classes for scan in scans)
        self._values = {value for scan in scans for value in scan.values}
        self.cityscapes: dict[int, str] = {}
        by_name = any(fold(scan.pair.mask.stem).endswith('_instanceids') for scan in scans)
        if by_name or (not self._any_classes and mask_classes.are_cityscapes_ids(self._values)):
            home = scans[0].pair.mask_folder.parent
            path = finder.find(home, 'label_colors.txt') or finder.find(home, 'label_color.txt')
            self.cityscapes = mask_classes.read_cityscapes_labels(path)

    def _default(self, value: int, scan: Scan) -> str:
        if self._any_classes and not self._options.class_name:
            if not scan.classes and not self._shared:
                raise InputError('other masks have a JSON file of classes, but not this one')
            raise InputError(
                f'{id_text(value)} has no class: give it one, or "{BACKGROUND}", in classes.json '
                "or in a JSON file with the mask's name"
            )
        if value == mask_classes.may_be_void(scan.values):
            raise InputError(
                f'{value} may be an object or may mark borders: say which in classes.json, as in '
                f'{{"1-{value - 1}": "object", "{value}": "{IGNORE_CLASS}"}}'
            )
        several = self._options.ids == 'classes' and len(self._values) > 1
        return self._options.class_name or (f'class_{id_text(value)}' if several else DEFAULT_CLASS)

    def name(self, value: int, scan: Scan) -> str:
        if name := next((n for ids, n in scan.classes + self._shared if value in ids), None):
            return name
        if self.cityscapes:
            name = mask_classes.cityscapes_class(value, self.cityscapes)
            return name if name in (BACKGROUND, IGNORE_CLASS) else self._options.class_name or name
        return scan.implied.get(value) or self._default(value, scan)


def _sample(scan: Scan, namer: Namer, source: Source) -> Sample:
    with naming(scan.pair.mask):
        names = {value: namer.name(value, scan) for value in sorted(scan.values)}
    objects = []
    for value, fields in scan.regions:
        if names[value] != BACKGROUND:
            crowd = value < PER_LABEL and value in namer.cityscapes
            objects.append((names[value], dict(fields, iscrowd=1) if crowd else fields))
    if BACKGROUND in names.values():
        source.remark(f'mask with ids that are {BACKGROUND}, which are left out', [scan.pair.mask])
    return Sample(scan.pair.image, scan.size, objects, origin=scan.pair.mask)


def _recur_like_classes(masks: list[set[int]]) -> bool:
    """Whether a few ids come in any mix. Objects are counted, so id 3 comes only with 1 and 2."""
    counts = Counter(value for values in masks for value in values)
    order = [value for value, _ in counts.most_common()]
    mixed = [values != set(order[: len(values)]) for values in masks if values]
    return 3 * len(counts) <= counts.total() and 3 * sum(mixed) > len(mixed)


def _check_ids_are_objects(scans: list[Scan], namer: Namer) -> None:
    """Stop on what looks like binary or semantic masks, in which one id covers many objects."""
    scattered, masks, repeats = [], [], False
    for scan in scans:
        names = {value: namer.name(value, scan) for value in sorted(scan.values)}
        names = {v: name for v, name in names.items() if name not in (BACKGROUND, IGNORE_CLASS)}
        scattered += [(scan.pair.mask, value) for value in names if value in scan.scattered]
        masks.append(set(names))
        repeats |= any(count > 1 for count in Counter(names.values()).values())
    total = sum(map(len, masks))
    many = len(scattered) > max(1, MOST_SCATTERED * total)
    if scattered and (many or not repeats or _recur_like_classes(masks)):
        path, value = scattered[0]
        raise InputError(
            f'{path}: {id_text(value)} is in separate pieces, as are {len(scattered)} of all '
            f'{total} ids. Pass --ids classes if each piece is an object, as in binary and '
            'semantic masks, or --ids objects if each id is one object'
        )


def read_masks(folder: Path, options: Options) -> Source:
    """A folder of images and one of masks with the same names, and optionally `classes.json`."""
    source, finder, root = Source(), Finder(), Path(os.path.abspath(folder))
    pairs = find_pairs(root, options, source)
    splits = find_splits(pairs, root, options.split, source)
    classes = finder.find(root, 'classes.json')
    shared, scans = read_classes(classes), list[Scan]()
    source.read_all(
        [pair for pair in pairs if pair.image in splits],
        lambda pair: scans.append(_scan(pair, options, bool(shared), finder)),
    )
    namer = Namer(scans, shared, options, finder)
    source.read_all(scans, lambda scan: _sample(scan, namer, source))
    if not source.errors and not namer.cityscapes:
        _check_ids_are_objects(scans, namer)
    source.inputs = [scan.pair.mask.with_suffix('.json') for scan in scans if scan.classes]
    source.inputs += [classes] if classes else []
    mark_splits(source, splits)
    return source
