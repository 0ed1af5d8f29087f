"""LabelMe: one JSON file of `shapes` for each image."""

import base64
import io
from pathlib import Path

import numpy as np
import shapely
from PIL import Image
from shapely import Geometry

from ...errors import InputError, naming
from ...files import read_json
from ...geometry.outlines import as_outlines, mask_to_outline, repair, rings_to_outlines
from ...pairing import Finder, path_parts, walk_files
from ...pixels import IMAGE_SUFFIXES, check_image_size
from ..records import checked_size, parse_ring
from .encoding import encode_objects
from .source import BACKGROUND, Json, Sample, Source, check_object_count

# The numbers of points that a shape may have. Some of LabelMe's forks give all four corners.
POINT_COUNTS = {'rectangle': (2, 4), 'circle': (2,), 'mask': (2,)}
RINGS = ('polygon', 'oriented_rectangle', 'rotation')
WITHOUT_AREA = ('point', 'points', 'line', 'linestrip')


def _embedded(text: str) -> tuple[bytes, Image.Image]:
    data = base64.b64decode(text)
    try:
        image = Image.open(io.BytesIO(data))
    except (Image.UnidentifiedImageError, Image.DecompressionBombError) as error:
        raise InputError('its embedded data is not an image, or is too large') from error
    check_image_size(*image.size)
    return data, image


def _outline(shape: Json, kind: str) -> Geometry:
    if kind not in (*RINGS, *POINT_COUNTS):
        raise InputError(f'the shape type {kind!r} is unknown')
    points = parse_ring(shape['points'])
    if not np.isfinite(points).all():
        raise InputError('a coordinate is not a finite number')
    if kind in POINT_COUNTS and len(points) not in POINT_COUNTS[kind]:
        raise InputError(f'a {kind} has 2 points, got {len(points)}')
    if kind == 'circle':
        return shapely.Point(points[0]).buffer(np.hypot(*(points[1] - points[0])), quad_segs=32)
    if kind == 'mask':  # It covers only its box, whose corner LabelMe truncates to a whole pixel.
        patch = np.asarray(_embedded(shape['mask'])[1].convert('L'))
        return shapely.transform(mask_to_outline(patch), lambda p: p + np.trunc(points.min(0)))
    if kind == 'rectangle':
        # Four corners can come in any order, and can be those of a turned rectangle.
        corners = shapely.multipoints(points)
        return repair([corners.envelope if len(points) == 2 else corners.convex_hull])[0]
    return rings_to_outlines([[points]])[0]


def _objects(
    shapes: list[Json], path: Path, size: tuple[int, int], source: Source
) -> list[tuple[str, Json]]:
    """Shapes that share a label and a `group_id` are one object."""
    check_object_count(len(shapes))
    parts: dict[tuple[str, object], list[Geometry]] = {}
    places: dict[tuple[str, object], tuple[str, str]] = {}
    for number, shape in enumerate(shapes, 1):
        with naming(f'shape {number}'):
            label, kind = shape['label'], shape.get('shape_type') or 'polygon'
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
            parts.setdefault(key, []).append(outline)
            places.setdefault(key, (label, place))
    outlines = as_outlines([shapely.union_all(own) for own in parts.values()])
    return encode_objects(repair(outlines), list(places.values()), size, source)


def _find_image(path: Path, content: Json, finder: Finder) -> Path | None:
    """Where `imagePath` says or, as folders get moved and pairs renamed, beside the JSON file."""
    parts = path_parts(content.get('imagePath') or '')
    for candidate in (parts, parts[-1:], *([path.stem + suffix] for suffix in IMAGE_SUFFIXES)):
        if (found := finder.find(path.parent, *candidate)) and found.is_file():
            return found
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


def read_labelme(folder: Path, scratch: Path) -> Source:
    """Every JSON file in and below a folder. Images that exist only inside one go to `scratch`."""
    source, finder = Source(), Finder()

    def read(path: Path) -> Sample | None:
        content = read_json(path)
        if not isinstance(content, dict) or not {'shapes', 'imagePath'} & content.keys():
            source.remark("JSON file that is not LabelMe's, left out", [path])
            return None
        with naming(path):
            if not isinstance(content['shapes'], list):
                raise InputError('shapes must be a list')
            image = _find_image(path, content, finder)
            image = image or _extract_image(content, scratch / path.relative_to(folder))
            size = checked_size(image, content.get('imageWidth'), content.get('imageHeight'))
            return Sample(image, size, _objects(content['shapes'], path, size, source), origin=path)

    source.read_all(walk_files(folder, ('.json',)), read)
    used = {sample.image.resolve() for sample in source.samples}
    unlabelled = [p for p in walk_files(folder, IMAGE_SUFFIXES) if p.resolve() not in used]
    source.remark('image without a JSON file, left out', unlabelled)
    return source
