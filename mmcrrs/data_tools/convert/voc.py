"""Pascal VOC: one XML file of boxes for each image, as labelImg, CVAT and Roboflow write it too."""

import math
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from ...datasets.boxes import Box
from ...datasets.records import checked_size, parse_ring
from ...errors import InputError, naming
from ...files import check_object_count
from ...geometry.outlines import rings_to_outlines
from ...pairing import Finder, fold, path_parts, walk_files
from ...pixels import IMAGE_SUFFIXES
from .source import MAX_TEXT_BYTES, Json, Options, Sample, Source, encode_objects, read_text
from .subsets import folder_splits, listed_splits, mark_splits, subset_split


def _numbers(node: Element, *tags: str) -> list[float]:
    texts = [node.findtext(tag, '').strip() for tag in tags]
    if '' in texts:
        raise InputError(f'its {node.tag} has no {tags[texts.index("")]}')
    numbers = [float(text) for text in texts]
    if not np.isfinite(numbers).all():
        raise InputError('a coordinate is not a finite number')
    return numbers


def _box(node: Element) -> Box:
    if (turned := node.find('robndbox')) is not None:
        x, y, width, height, angle = _numbers(turned, 'cx', 'cy', 'w', 'h', 'angle')
        return Box(x, y, width, height, math.degrees(angle))
    if (upright := node.find('bndbox')) is None:
        raise InputError('it has no bndbox')
    box = Box.around(np.reshape(_numbers(upright, 'xmin', 'ymin', 'xmax', 'ymax'), (2, 2)))
    for attribute in node.iterfind("attributes/attribute[name='rotation']"):  # CVAT's.
        box = box._replace(turn=_numbers(attribute, 'value')[0] or None)
    return box


def _object(
    node: Element, place: str, size: tuple[int, int], as_shape: bool, source: Source
) -> list[tuple[str, Json]]:
    if not (name := (node.findtext('name') or '').strip()):
        raise InputError('it has no name')
    if (polygon := node.find('polygon')) is not None:  # Roboflow's: x1, y1, x2 and so on.
        ring = parse_ring(_numbers(polygon, *(child.tag for child in polygon)))
        outlines, boxes = rings_to_outlines([[ring]]), None
    else:
        box = _box(node)
        outlines, boxes = rings_to_outlines([[box.corners]]), None if as_shape else [box]
    objects = encode_objects(outlines, [(name, f'{place} ({name})')], size, source, boxes)
    if fold(node.findtext('difficult') or '').strip() in ('1', 'true'):
        source.remark('difficult object, kept as a region to ignore', [place])
        return [(name, dict(fields, iscrowd=1)) for name, fields in objects]
    return objects


def _candidates(path: Path, root: Element, finder: Finder) -> Iterator[Path | None]:
    """Beside the XML file, or in the twin of its `Annotations` folder."""
    folders: list[Path | None] = [path.parent]
    for top in (
        parent for parent in path.parents if fold(parent.name) in ('annotations', 'labels')
    ):
        below = path.parent.relative_to(top).parts
        folders += [finder.find(top.parent, name, *below) for name in ('JPEGImages', 'images')]
    stated = path_parts((root.findtext('filename') or '').strip())[-1:]
    # Files get renamed in pairs, and the `filename` inside then names another image.
    names = [path.stem + suffix for suffix in IMAGE_SUFFIXES]
    names = [n for n in stated if fold(n) in map(fold, names)] + names + list(stated)
    return (finder.find(folder, name) for name in names for folder in folders if folder)


def _splits(folder: Path, options: Options, source: Source) -> dict[Path, str]:
    """From the lists in `ImageSets/Main` if there are any, or else from the folders."""
    subsets: dict[str, set[Path]] = {}
    for path in walk_files(folder, ('.txt',)):
        in_place = [fold(name) for name in path.parts[-3:-1]] == ['imagesets', 'main']
        if in_place and subset_split(path.stem, options.split) and fold(path.stem) != 'trainval':
            with naming(path):
                names = {fold(line.strip()) for line in read_text(path).splitlines()}
            own = [s for s in source.samples if s.image.is_relative_to(path.parents[2])]
            listed = {s.image for s in own if {fold(s.image.stem), fold(s.image.name)} & names}
            subsets.setdefault(path.stem, set()).update(listed)
    places = {s.image: s.origin.relative_to(folder) for s in source.samples if s.origin}
    with naming(folder):
        listed_in = listed_splits(subsets, options.split, source)
        return folder_splits(places, options.split) | listed_in


def read_voc(folder: Path, options: Options) -> Source:
    """Every XML file in and below a folder."""
    source, finder, folder = Source(), Finder(), folder.absolute()

    def read(path: Path) -> Sample | None:
        with naming(path):
            if path.stat().st_size > MAX_TEXT_BYTES:
                raise InputError(f'it has more bytes than the limit, {MAX_TEXT_BYTES:,}')
            try:
                root = ElementTree.fromstring(path.read_bytes().lstrip())
            except (ElementTree.ParseError, ValueError, LookupError) as error:
                raise InputError(f'not valid XML, or not saved as UTF-8: {error}') from error
            if root.tag != 'annotation':
                source.remark("XML file that is not VOC's, left out", [path])
                return None
            found = (
                image for image in _candidates(path, root, finder) if image and image.is_file()
            )
            if (image := next(found, None)) is None:
                raise InputError(f'its image {root.findtext("filename") or path.stem} is missing')
            # labelImg writes 0 for a size that it failed to read.
            sides = [(root.findtext(f'size/{s}') or '').strip() for s in ('width', 'height')]
            size = checked_size(image, *(float(side or 0) or None for side in sides))
            check_object_count(len(nodes := root.findall('object')))
            objects = []
            for number, node in enumerate(nodes, 1):
                with naming(f'object {number}'):
                    objects += _object(
                        node, f'{path}: object {number}', size, options.boxes, source
                    )
        return Sample(image, size, objects, origin=path)

    source.read_all(walk_files(folder, ('.xml',)), read)
    used = {sample.image for sample in source.samples}
    homes = sorted({image.parent for image in used})
    others = {path for home in homes for path in walk_files(home, IMAGE_SUFFIXES)} - used
    source.remark('image without an XML file, left out', sorted(others))
    mark_splits(source, _splits(folder, options, source))
    return source
