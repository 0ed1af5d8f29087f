"""LabelMe and X-AnyLabeling: one JSON file of `shapes` for each image."""

import base64
import io
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import shapely
from PIL import Image
from shapely import Geometry

from ...datasets.boxes import Box
from ...datasets.records import checked_size, parse_ring
from ...errors import InputError, Layout, naming, require_layout
from ...files import check_object_count, read_json
from ...geometry.outlines import as_outlines, mask_to_outline, repair, rings_to_outlines
from ...pairing import Finder, path_parts, walk_files
from ...pixels import IMAGE_SUFFIXES, check_image_size
from ...prelabels import FLAG
from .source import BACKGROUND, Json, Options, Sample, Source, encode_objects
from .subsets import folder_splits, mark_splits, subset_split

# The numbers of points that a shape may have. Some of LabelMe's forks give all four corners.
POINT_COUNTS = {'rectangle': (2, 4), 'circle': (2,), 'mask': (2,), 'ellipse': (4,), 'cuboid': (8,)}
RINGS = ('polygon', 'oriented_rectangle', 'rotation', 'quadrilateral')
BOXES = ('rectangle', 'oriented_rectangle', 'rotation')
WITHOUT_AREA = ('point', 'points', 'line', 'linestrip')


class _Shape(Layout):
    label: Any
    shape_type: str | None = None


def _embedded(text: str) -> tuple[bytes, Image.Image]:
    try:
        data = base64.b64decode(text)
        image = Image.open(io.BytesIO(data))
    except (
        TypeError,
        ValueError,
        Image.UnidentifiedImageError,
        Image.DecompressionBombError,
    ) as error:
        raise InputError('its embedded data is not an image, or is too large') from error
    check_image_size(*image.size)
    return data, image


def _ellipse(corners: np.ndarray) -> Geometry:
    """The ellipse in a frame, whose corners (4, 2) are in order around it."""
    half_axes = (corners[[1, 3]] - corners[0]) / 2
    circle = shapely.Point(0, 0).buffer(1, quad_segs=32)
    return repair([shapely.transform(circle, lambda p: p @ half_axes + corners.mean(0))])[0]


def _outline(shape: Json, kind: str) -> Geometry:
    if kind not in (*RINGS, *POINT_COUNTS):
        raise InputError(f'the shape type {kind!r} is unknown')
    points = parse_ring(shape.get('points'))
    if not np.isfinite(points).all():
        raise InputError('a coordinate is not a finite number')
    if kind in POINT_COUNTS and len(points) not in POINT_COUNTS[kind]:
        raise InputError(f'a {kind} has {POINT_COUNTS[kind][0]} points, got {len(points)}')
    if kind == 'circle':
        return shapely.Point(points[0]).buffer(np.hypot(*(points[1] - points[0])), quad_segs=32)
    if kind == 'mask':  # It covers only its box, whose corner LabelMe rounds to a whole pixel.
        patch = np.asarray(_embedded(shape.get('mask', ''))[1].convert('L'))
        return shapely.transform(mask_to_outline(patch), lambda p: p + np.round(points.min(0)))
    if kind == 'ellipse':
        return _ellipse(points)
    if kind in ('rectangle', 'cuboid'):
        # Four corners can come in any order, and can be those of a turned rectangle.
        corners = shapely.multipoints(points)
        return repair([corners.envelope if len(points) == 2 else corners.convex_hull])[0]
    return rings_to_outlines([[points]])[0]


def _box(outline: Geometry, kind: str) -> Box | None:
    if kind not in BOXES:
        return None
    is_turned = kind != 'rectangle' or outline.area < 0.99 * outline.envelope.area
    return Box.around(shapely.get_coordinates(outline), is_turned)


def _kind(shape: Json) -> str:
    return shape.get('shape_type') or 'polygon'


def _objects(
    content: Json, path: Path, size: tuple[int, int], as_shapes: bool, source: Source
) -> list[tuple[str, Json]]:
    """Shapes that share a label and a `group_id` are one object. A lone rectangle is a box."""
    shapes, flags = content['shapes'], content.get('flags')
    check_object_count(len(shapes))
    is_checked = isinstance(flags, dict) and flags.get(FLAG) is False
    models: dict[tuple[str, object], object] = {}
    parts: dict[tuple[str, object], list[Geometry]] = {}
    places: dict[tuple[str, object], tuple[str, str]] = {}
    boxes: dict[tuple[str, object], Box | None] = {}
    for number, shape in enumerate(shapes, 1):
        with naming(f'shape {number}'):
            if not isinstance(shape, dict):
                raise InputError('expected keys such as label and points')
            require_layout(shape, _Shape)
            label, kind = shape['label'], _kind(shape)
            place = f'{path}: shape {number} ({label})'
            if kind in WITHOUT_AREA:
                source.remark(f'{kind}, which has no area, left out', [place])
                continue
            if not isinstance(label, str) or not label:
                raise InputError(f'its label must be some text, got {label!r}')
            outline = _outline(shape, kind)
        if outline.is_empty:
            source.remark('shape with no area inside its image, left out', [place])
        elif label == BACKGROUND:
            source.remark(f'{BACKGROUND} shape, cut out of the shapes before it', [place])
            parts = {key: list(shapely.difference(own, outline)) for key, own in parts.items()}
        else:
            group = shape.get('group_id')
            key = (label, number if group in (None, '') else str(group))
            boxes[key] = None if as_shapes or key in parts else _box(outline, kind)
            parts.setdefault(key, []).append(outline)
            places.setdefault(key, (label, place))
            models[key] = not is_checked and (models.get(key) or shape.get('labelled_by'))
    outlines = as_outlines([shapely.union_all(own) for own in parts.values()])
    return encode_objects(
        repair(outlines), [*places.values()], size, source, [*boxes.values()], [*models.values()]
    )


def _candidates(path: Path, content: Json, finder: Finder) -> Iterator[Path]:
    """Where `imagePath` says or, as folders get moved and pairs renamed, beside the JSON file."""
    parts = path_parts(str(content.get('imagePath') or ''))
    for candidate in (parts, parts[-1:], *([path.stem + suffix] for suffix in IMAGE_SUFFIXES)):
        if (found := finder.find(path.parent, *candidate)) and found.is_file():
            yield found


def _size(image: Path, content: Json) -> tuple[int, int]:
    return checked_size(image, content.get('imageWidth'), content.get('imageHeight'))


def _find_image(path: Path, content: Json, finder: Finder) -> Path | None:
    """A file that can be the labelled picture. With `imageData` at hand, it has to fit."""
    found = list(_candidates(path, content, finder))
    if not content.get('imageData'):
        pictures = [image for image in found if image.suffix.lower() in IMAGE_SUFFIXES]
        return next(iter(pictures + found), None)
    for image in found:
        with suppress(InputError):
            _size(image, content)
            return image
    return None


def _extract_image(content: Json, target: Path) -> Path:
    if not content.get('imageData'):
        raise InputError(f'its image {content.get("imagePath")} is missing')
    data, image = _embedded(content['imageData'])
    target = target.with_suffix('.jpg' if image.format in ('JPEG', 'MPO') else f'.{image.format}')
    target = target.with_suffix(target.suffix.lower())
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(data)
    return target


def _place(sample: Sample, folder: Path) -> Path:
    """The JSON file's path in the dataset, unless only the image's path names a split."""
    paths = [Path(os.path.relpath(path, folder)) for path in (sample.origin, sample.image) if path]
    inside = [path for path in paths if '..' not in path.parts]
    return next((p for p in inside if any(subset_split(n, {}) for n in p.parent.parts)), paths[0])


def read_labelme(folder: Path, options: Options) -> Source:
    """Every JSON file in and below a folder."""
    scratch = TemporaryDirectory()
    source, finder = Source(scratch=scratch), Finder()

    def read(path: Path) -> Sample | None:
        content = read_json(path)
        if not isinstance(content, dict) or not {'shapes', 'imagePath'} & content.keys():
            source.remark("JSON file that is not LabelMe's, left out", [path])
            return None
        with naming(path):
            if not isinstance(content.get('shapes'), list):
                raise InputError('shapes must be a list')
            image = _find_image(path, content, finder)
            image = image or _extract_image(content, scratch.name / path.relative_to(folder))
            size = _size(image, content)
            objects = _objects(content, path, size, options.boxes, source)
        return Sample(image, size, objects, origin=path)

    source.read_all(walk_files(folder, ('.json',)), read)
    used = {sample.image.resolve() for sample in source.samples}
    unlabelled = [p for p in walk_files(folder, IMAGE_SUFFIXES) if p.resolve() not in used]
    source.remark('image without a JSON file, left out', unlabelled)
    with naming(folder):
        splits = folder_splits({s.image: _place(s, folder) for s in source.samples}, options.split)
    mark_splits(source, splits)
    return source
