"""Write a fixed fisheye copy of a COCO-format set, to score models on."""

import json
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import shapely

from ..cameras.calibration import calibration_of, read_lens
from ..cameras.lens import WOODSCAPE_FRONT, Lens
from ..cameras.pose import Pose
from ..cameras.warp import FIELD_OF_VIEW, MAX_SIDE, RandomViews, warp_image, warp_outlines
from ..datasets.base import Record
from ..datasets.boxes import refuse_boxes
from ..datasets.coco import CocoPolygonDataset
from ..datasets.coco_encoding import encode_outline
from ..datasets.coco_file import CocoFile, Json
from ..datasets.grouping import Album, find_groups
from ..datasets.looks import read_looks, source_keys
from ..datasets.records import read_instances
from ..errors import InputError, naming
from ..pixels import measure_bit_depth, read_image
from ..prelabels import mark
from ..progress import track

CALIBRATION = 'calibration.json'
MAX_VIEWS = 1000
MIN_WIDTH = 32
PRECISION = 0.01  # Of a pixel, in the written outlines.
_UNSEEN = 'left out: objects out of sight in a view'
_SLIVERS = 'left out: objects under one pixel in a view'
_DEGENERATE = 'left out: source shapes with no area'


def warp_dataset(
    annotations: str | Path,
    out: str | Path,
    *,
    images: str | Path | None = None,
    calibration: str | Path | None = None,
    width: int | None = None,
    views: int = 1,
    seed: int = 0,
    pose: Sequence[float] | None = None,
    field_of_view: tuple[float, float] = FIELD_OF_VIEW,
) -> Counter[str]:
    """Render each photo `views` times into `out`, and count what was written and left out.

    `out` must be new or empty, and appears only once it is complete. It has the source's layout,
    splits and groups, so that it can stand in as a data root.

    Args:
        annotations: a COCO-format file.
        out: the folder to write.
        images: the folder of photos. By default it is the file's own, or `images` inside that.
        calibration: the lens's file. The default is WoodScape's front camera.
        width: of the images to write. The default is the calibration's.
        views: how many images to make of each photo.
        seed: picks the views.
        pose: the camera's pitch, roll and height. Each photo then stands upright on its horizon.
        field_of_view: the least and the most degrees that a photo's longer side spans.
    """
    annotations, out = Path(annotations), Path(out)
    if not 1 <= views <= MAX_VIEWS:
        raise InputError(f'views must be from 1 to {MAX_VIEWS}, got {views}')
    if seed < 0:
        raise InputError(f'seed must not be negative, got {seed}')
    with naming(out):
        if out.exists() and any(out.iterdir()):
            raise InputError('the folder is not empty; choose a new one')
    stated = None if pose is None else Pose.stated(pose)
    source = RandomViews(_sized_lens(calibration, width), field_of_view, pose=stated)
    file = CocoFile(annotations)
    dataset, photos = _read(file, images)
    origins = _origins(file, file.locate(photos))
    home = annotations.parent.resolve()
    inside = photos.relative_to(home) if photos.is_relative_to(home) else Path('images')
    # Names that start from the file's own folder still get a subfolder.
    prefix = '' if inside.parts else 'images/'
    counts = Counter({'images': 0, 'objects': 0, _UNSEEN: 0, _SLIVERS: 0})
    counts[_DEGENERATE] = len(dataset.findings.dropped)
    out = out.resolve()
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix='.partial-', dir=out.parent) as scratch:
        folder = Path(scratch, 'set', inside, prefix)
        folder.mkdir(parents=True)
        rendered = _render(dataset, source, views, seed)
        warped = _write_images(file.content, origins, rendered, folder, prefix, counts)
        camera = calibration_of(source.lens) | (dict(extrinsic=asdict(stated)) if stated else {})
        (folder / CALIBRATION).write_text(json.dumps(camera), encoding='utf-8')
        Path(scratch, 'set', annotations.name).write_text(json.dumps(warped), encoding='utf-8')
        Path(scratch, 'set').rename(out)
    return counts


def _sized_lens(calibration: str | Path | None, width: int | None) -> Lens:
    lens = read_lens(calibration) if calibration else WOODSCAPE_FRONT
    width = lens.width if width is None else width
    if not MIN_WIDTH <= width <= MAX_SIDE:
        raise InputError(f'width must be from {MIN_WIDTH} to {MAX_SIDE}, got {width}')
    return lens.resized(width, round(width * lens.height / lens.width))


def _read(file: CocoFile, images: str | Path | None) -> tuple[CocoPolygonDataset, Path]:
    """The file's checked images with all their classes, and their folder."""
    if any('calibration' in image for image in file.images):
        raise InputError(f'{file.path}: expected ordinary photos, but these have a calibration')
    images = file.image_folder(images)
    dataset = CocoPolygonDataset(
        ann_file=str(file.path),
        data_prefix=dict(img=str(images)),
        metainfo=dict(classes=list(dict.fromkeys(file.names.values()))),
        test_mode=True,
    )
    with naming(file.path):
        refuse_boxes(file, file.annotations, images)
    return dataset, images.resolve()


def _origins(file: CocoFile, paths: list[Path]) -> dict[Any, Json]:
    """By a photo's id, what its views' records say of it. They then fall on its side of a split."""
    pictures = file.pictures(paths)
    album, places = Album(list(pictures.values())), list(pictures)
    groups = {
        places[album.order[member]]: f'group {number}'
        for number, members in enumerate(find_groups(album) if pictures else ())
        for member in members
    }
    return {
        photo['id']: dict(
            {key: photo[key] for key in ('license', 'split', 'subset', 'group') if key in photo},
            source_id=photo['id'],
            source_file=photo['file_name'],
            source_group=groups.get(index, ''),
            **source_keys(look),
        )
        for index, (photo, look) in enumerate(zip(file.images, read_looks(paths), strict=True))
    }


def _render(
    dataset: CocoPolygonDataset, source: RandomViews, views: int, seed: int
) -> Iterator[tuple[Record, np.ndarray, list[tuple[shapely.Geometry, str, bool]]]]:
    """Each view's source record, its image, and its objects as (outline, class, is a crowd)."""
    records = [dataset.get_data_info(index) for index in range(len(dataset))]
    bit_depth = measure_bit_depth([record['img_path'] for record in records])
    for index, record in enumerate(track(records, 'Warping photos')):
        photo = read_image(record['img_path'], bit_depth)
        outlines, labels, crowds = read_instances(record['instances'])
        names = [dataset.metainfo['classes'][label] for label in labels]
        rng = np.random.default_rng([seed, index])
        for _ in range(views):
            view = source.draw((record['width'], record['height']), rng)
            objects = zip(warp_outlines(outlines, view), names, crowds, strict=True)
            yield record, warp_image(photo, view), list(objects)


def _write_images(
    content: Json,
    origins: dict[Any, Json],
    rendered: Iterator[tuple[Record, np.ndarray, Any]],
    folder: Path,
    prefix: str,
    counts: Counter[str],
) -> Json:
    """Save the rendered images, and return the content of their annotation file."""
    categories = {str(category['name']): category['id'] for category in content['categories']}
    images: list[Json] = []
    annotations: list[Json] = []
    for number, (record, image, objects) in enumerate(rendered, 1):
        name, (height, width) = f'{number:07d}.jpg', image.shape[:2]
        # `cv2.imwrite` would hide a full disk behind its return value.
        (folder / name).write_bytes(cv2.imencode('.jpg', image)[1].tobytes())
        entry = dict(id=number, file_name=prefix + name, width=width, height=height)
        images.append(dict(entry, calibration=prefix + CALIBRATION, **origins[record['img_id']]))
        for (outline, category, crowd), instance in zip(objects, record['instances'], strict=True):
            if outline.area < 1:
                counts[_UNSEEN if outline.is_empty else _SLIVERS] += 1
                continue
            shape = encode_outline(shapely.set_precision(outline, PRECISION), (width, height))
            shape |= mark(instance.get('labelled_by'))
            ids = dict(id=len(annotations) + 1, image_id=number, category_id=categories[category])
            annotations.append(dict(ids, iscrowd=int(crowd), **shape))
    counts.update(images=len(images), objects=len(annotations))
    kept: Json = {k: content[k] for k in ('info', 'licenses', 'categories') if k in content}
    return {'info': {}, **kept, 'images': images, 'annotations': annotations}
