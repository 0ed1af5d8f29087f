"""What `tools/outline_boxes.py` does."""

import hashlib
import heapq
import json
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely

from ...cameras.views import render
from ...datasets.base import MAX_ERRORS_SHOWN
from ...datasets.box_fields import is_box
from ...datasets.boxes import Box, read_box, rectangle
from ...datasets.coco_decoding import read_segmentations
from ...datasets.coco_encoding import encode_outline
from ...datasets.coco_file import CocoFile, Json
from ...datasets.records import checked_size
from ...errors import InputError, naming
from ...files import MAX_JSON_BYTES, atomic_path, check_object_count, free_path
from ...likeness import file_digest
from ...outputs import check_outputs
from ...pixels import measure_bit_depth, read_image
from ...progress import track
from ...visualization.drawing import draw_polygons
from ...visualization.picture_files import is_picture, write_picture
from ...visualization.sheets import TILE, contact_sheet
from ...visualization.visualizer import OUTLINE_COLOUR, outline_rings
from .journal import Journal, journal_for
from .sam import DEFAULT_MODEL, Sam
from .tracing import box_view, is_visible, trace_boxes

WORST = 16
KEPT_COLOUR, REJECTED_COLOUR = (70, 235, 90), (255, 70, 70)


@dataclass
class Outlining:
    """What `outline_boxes` wrote.

    Attributes:
        outlined: how many boxes now have an outline.
        rejected: how many became ignore regions, as their outlines did not fit them.
        empty: how many did so because they cover no pixel of their image.
        kept: how many annotations needed none, and are as they were.
        resumed: how many images an earlier run had done.
        sheet: the picture of the worst outlines, if there are any.
    """

    outlined: int = 0
    rejected: int = 0
    empty: int = 0
    kept: int = 0
    resumed: int = 0
    sheet: Path | None = None


class _Task(NamedTuple):
    """An image with its boxes, by their positions among the annotations."""

    path: Path
    size: tuple[int, int]
    boxes: dict[int, Box]


def _tasks(file: CocoFile, folder: Path, rectangles: bool) -> list[_Task]:
    """Every fault in the file or in an image's header is found before the slow work starts."""
    images = {i['id']: (i, path) for i, path in zip(file.images, file.locate(folder), strict=True)}
    boxes, errors = defaultdict[object, dict[int, Box]](dict), []
    for position, (entry, ignored) in enumerate(zip(file.annotations, file.ignored(), strict=True)):
        try:
            with naming(f'{file.path}: annotation {entry.get("id", position)}'):
                if entry['image_id'] not in images:
                    raise InputError(f'it has no image {entry["image_id"]!r}')
                if entry['category_id'] not in file.names:
                    raise InputError(f'it has no category {entry["category_id"]!r}')
                if ignored:
                    continue
                if box := read_box(entry) if is_box(entry) else rectangles and rectangle(entry):
                    boxes[entry['image_id']][position] = box
        except InputError as error:
            errors.append(str(error))
    tasks = []
    for key, own in boxes.items():
        image, path = images[key]
        try:
            size = checked_size(path, image.get('width'), image.get('height'))
            with naming(path):
                check_object_count(len(own))
            tasks.append(_Task(path, size, own))
        except InputError as error:
            errors.append(str(error))
    if errors:
        heading = f'{len(errors)} fault(s), so nothing was written:'
        raise InputError('\n  '.join([heading, *errors[:MAX_ERRORS_SHOWN]]))
    if not boxes:
        advice = '' if rectangles else ' If its outlines are really boxes, pass --rectangles.'
        raise InputError(f'{file.path}: it has no boxes to outline.{advice}')
    if max(box.corners.max() for own in boxes.values() for box in own.values()) <= 1.5:
        raise InputError(f'{file.path}: its boxes lie from 0 to 1, but they must be in pixels')
    return tasks


def _results(task: _Task, sam: Sam, bit_depth: int | None) -> Iterator[Json]:
    image, size = read_image(task.path, bit_depth), task.size
    for outline, quality, fits in trace_boxes(image, list(task.boxes.values()), sam):
        shape = dict(segmentation=[], area=0) if outline.is_empty else encode_outline(outline, size)
        yield dict(shape, quality=round(quality, 3), fits=fits)


def _made(annotation: Json, box: Box, result: Json, model: str) -> Json:
    """An annotation with its outline or, if that does not fit, as a region to ignore."""
    has_coco_box = is_box(annotation) and box.turn is None
    fields = box.fields() | ({'bbox': annotation['bbox']} if has_coco_box else {})
    if result['fits']:
        fields.update(segmentation=result['segmentation'], area=round(result['area'], 2))
    else:
        fields.update(
            segmentation=[box.corners.round(2).ravel().tolist()], iscrowd=1, rejected=True
        )
    return {'iscrowd': 0} | annotation | fields | dict(labelled_by=model, quality=result['quality'])


def _images(file: CocoFile, folder: Path, out: Path) -> list[Json]:
    """The image records, with new paths if the old ones would not be found from `out`."""
    moved = CocoFile(out, file.content)
    if moved.find_folder(moved.likely_folders()) == folder:
        return file.images

    def relative(path: Path) -> str:
        return Path(os.path.relpath(path, out.parent.resolve())).as_posix()

    images = []
    for image, path in zip(file.images, file.locate(folder), strict=True):
        images.append(dict(image, file_name=relative(path)))
        if image.get('calibration'):
            images[-1]['calibration'] = relative(folder / image['calibration'].replace('\\', '/'))
    return images


def _write(out: Path, tables: Json, annotations: Iterator[Json]) -> None:
    with naming(out), atomic_path(out) as partial, open(partial, 'w', encoding='ascii') as file:
        file.write(json.dumps(tables)[:-1] + ',\n"annotations": [')
        for position, entry in enumerate(annotations):
            file.write(',' * bool(position) + '\n' + json.dumps(entry, separators=(',', ':')))
        file.write('\n]}\n')
        if file.tell() > MAX_JSON_BYTES:
            raise InputError(
                f'it would pass the limit of {MAX_JSON_BYTES:,} bytes: split the input'
            )


def _annotations(
    file: CocoFile, tasks: Sequence[_Task], keys: Sequence[str], journal: Journal, model: str
) -> Iterator[Json]:
    """Every annotation in its place. CEPDOF's have no ids, and pycocotools needs them."""
    places = {
        position: (key, rank, box)
        for task, key in zip(tasks, keys, strict=True)
        for rank, (position, box) in enumerate(task.boxes.items())
    }
    numbered, loaded = any('id' in entry for entry in file.annotations), dict[str, list[Json]]()
    for position, entry in enumerate(file.annotations):
        if position in places:
            key, rank, box = places[position]
            loaded = loaded if key in loaded else {key: journal[key]}
            entry = _made(entry, box, loaded[key][rank], model)
        yield entry if numbered else {'id': position + 1, **entry}


def _tile(task: _Task, box: Box, result: Json, name: str, bit_depth: int | None) -> np.ndarray:
    view = box_view(box, TILE)
    (picture,) = render([view], read_image(task.path, bit_depth))
    (outline,) = read_segmentations([result['segmentation']], [name], task.size, [])
    shapes = [
        [view.from_frame(box.corners)],
        outline_rings(shapely.transform(outline, view.from_frame)),
    ]
    colours = [OUTLINE_COLOUR, KEPT_COLOUR if result['fits'] else REJECTED_COLOUR]
    count, texts = 1 if outline.is_empty else 2, [f'{name} {result["quality"]:.2f}', '']
    return draw_polygons(picture[..., ::-1], shapes[:count], colours[:count], texts[:count])


def outline_boxes(
    annotations: str | Path,
    out: str | Path,
    *,
    images: str | Path | None = None,
    model: str = DEFAULT_MODEL,
    device: str | None = None,
    rectangles: bool = False,
    overwrite: bool = False,
) -> Outlining:
    """Write a COCO file again, with an outline for each box. A run that was stopped goes on.

    Args:
        annotations: a COCO file with boxes, and perhaps outlines.
        out: the JSON file to write. A picture of the worst outlines goes beside it.
        images: the folder of images. By default it is found as `make_config` finds it.
        model: a SAM 2.1 on Hugging Face, or a folder with its files.
        device: the default is a GPU if there is one.
        rectangles: also take each outline that is a rectangle for a box.
        overwrite: replace `out` if it exists.
    """
    out, report = Path(out), Outlining()
    if out.suffix.lower() != '.json':
        raise InputError(f'{out}: the output must be a .json file')
    check_outputs([out], [Path(annotations)], overwrite)
    file = CocoFile(annotations)
    folder = file.image_folder(images)
    tasks = _tasks(file, folder, rectangles)
    bit_depth = measure_bit_depth([task.path for task in tasks])
    sam, keys = cache(lambda: Sam(model, device)), []
    worst: list[tuple[bool, float, int, int]] = []
    with journal_for(out) as journal:
        for number, task in enumerate(track(tasks, 'Outlining')):
            inputs = repr((model, bit_depth, file_digest(task.path), list(task.boxes.values())))
            keys.append(key := hashlib.sha256(inputs.encode()).hexdigest()[:32])
            if key in journal:
                report.resumed += 1
            else:
                journal[key] = list(_results(task, sam(), bit_depth))
            pairs = zip(task.boxes.values(), journal[key], strict=True)
            own = [
                (result['fits'], result['quality'], number, rank)
                for rank, (box, result) in enumerate(pairs)
                if is_visible(box, task.size)
            ]
            report.outlined += sum(fits for fits, *_ in own)
            report.rejected += sum(not fits for fits, *_ in own)
            report.empty += len(task.boxes) - len(own)
            worst = heapq.nsmallest(WORST, worst + own)
        tiles = []
        for *_, number, rank in worst:
            task = tasks[number]
            position, box = list(task.boxes.items())[rank]
            name = f'{task.path.name}: {file.names[file.annotations[position]["category_id"]]}'
            tiles.append(_tile(task, box, journal[keys[number]][rank], name, bit_depth))
        if tiles:
            report.sheet = free_path(out.with_name(f'{out.stem}_worst.jpg'), is_picture)
            write_picture(report.sheet, contact_sheet(tiles))
        tables = {'info': {}, **file.content, 'images': _images(file, folder, out)}
        del tables['annotations']
        name = Path(model).resolve().name if os.path.isdir(model) else model
        _write(out, tables, _annotations(file, tasks, keys, journal, name))
    report.kept = len(file.annotations) - sum(len(task.boxes) for task in tasks)
    return report
