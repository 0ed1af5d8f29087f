"""Polygon mAP of a predictions file from any tool, through the metric that scores a model."""

import json
import logging
import marshal
import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.logging import print_log

from ..collector import collector_paused
from ..datasets.boxes import read_box
from ..datasets.coco_decoding import read_segmentations
from ..datasets.coco_file import CocoFile, Json
from ..errors import InputError, Layout, naming, require_layout
from ..files import read_json
from ..geometry import outlines_to_rings
from ..pairing import plain_name
from .image_pairs import pair_images
from .metric import PolygonMetric


class _Detection(Layout):
    score: float
    bbox: list[float] | None = None


class _Info(Layout):
    folder: str = ''
    score_thr: float = 0
    model_score_thr: float = 1


class _Predictions(Layout):
    info: _Info


def _warn(message: str) -> None:
    print_log(message, 'current', logging.WARNING)


def _check_coverage(
    images: Mapping[Any, Json], records: Sequence[Json], ids: Mapping[int, Any], only_listed: bool
) -> None:
    if not ids:
        raise InputError(f'none of its images is annotated: the first is {records[0]["img_path"]}')
    if missing := [r['img_path'] for index, r in enumerate(records) if index not in ids]:
        message = f'{len(missing)} of the {len(records)} annotated images, first {missing[0]}'
        if not only_listed:
            raise InputError(f'it does not list {message}. To score the rest, pass --only-listed.')
        _warn(f'Not listed in the predictions, and left out: {message}')
    matched = set(ids.values())
    if extra := [image['file_name'] for key, image in images.items() if key not in matched]:
        _warn(f'Not annotated, and left out: {len(extra)} predicted image(s), first {extra[0]}')


def _scored_names(
    file: CocoFile, classes: Sequence[str], rename: Mapping[str, str]
) -> dict[Any, str]:
    """Each category's name as the truth spells it."""
    if unknown := [name for name in rename if name not in file.names.values()]:
        raise InputError(f'--rename names {unknown}, but it has only {list(file.names.values())}')
    spelling = {plain_name(name): name for name in classes}
    if unknown := [name for name in rename.values() if plain_name(name) not in spelling]:
        raise InputError(f'--rename gives {unknown}, but the truth has only {list(classes)}')
    names = {key: rename.get(name, name) for key, name in file.names.items()}
    free = {plain: name for plain, name in spelling.items() if name not in file.names.values()}
    return {key: n if n in classes else free.get(plain_name(n), n) for key, n in names.items()}


def _group(
    file: CocoFile, classes: Sequence[str], rename: Mapping[str, str]
) -> dict[Any, list[tuple[str, int, Json]]]:
    """Each image's detections of the scored classes, as (name in messages, label, entry)."""
    names = _scored_names(file, classes, rename)
    labels = {name: label for label, name in enumerate(classes)}
    if labels.keys().isdisjoint(names.values()):
        raise InputError(
            f'none of its categories, {list(names.values())}, is in {list(classes)}: pair them '
            'with --rename'
        )
    if absent := [name for name in classes if name not in names.values()]:
        _warn(f'The predictions have no category for {absent}: such objects count as missed')
    groups: dict[Any, list[tuple[str, int, Json]]] = {image['id']: [] for image in file.images}
    others: Counter[str] = Counter()
    for position, entry in enumerate(file.annotations):
        title = f'detection {entry.get("id", position)}'
        with naming(title):
            require_layout(entry, _Detection)
            if entry['image_id'] not in groups:
                raise InputError(f'no image has the id {entry["image_id"]!r}')
            if entry['category_id'] not in names:
                raise InputError(f'no category has the id {entry["category_id"]!r}')
            if not math.isfinite(entry['score']):
                raise InputError('its score is not a finite number')
        if (name := names[entry['category_id']]) in labels:
            groups[entry['image_id']].append((title, labels[name], entry))
        else:
            others[name] += 1
    if others:
        _warn(f'Detections of classes that are not annotated, left out: {dict(others)}')
    return groups


def _packed(entry: Json) -> Json:
    """As Python lists, the coordinates of a whole file would take four times the memory."""
    if entry.get('segmentation') and isinstance(entry['segmentation'], list):
        entry['segmentation'] = marshal.dumps(entry['segmentation'])
    return entry


def _parse(data: Any) -> Any:
    data = data.decode(json.detect_encoding(data))  # `loads` would hold on to the bytes too.
    return json.loads(data, object_hook=_packed)


def _segmentation(title: str, entry: Json, notes: Counter[str]) -> Any:
    if shape := entry.get('segmentation'):
        return marshal.loads(shape) if isinstance(shape, bytes) else shape
    notes['have no segmentation, and are scored by their box'] += 1
    if entry.get('rotated_box'):
        with naming(title):
            return [read_box(entry).corners.ravel().tolist()]
    if len(entry.get('bbox') or ()) != 4:
        raise InputError(f"{title} has no segmentation, and its 'bbox' is missing or not 4 numbers")
    x, y, w, h = entry['bbox']
    return [[x, y, x + w, y, x + w, y + h, x, y + h]]


def _sample(record: Json, found: Sequence[tuple[str, int, Json]], notes: Counter[str]) -> Json:
    """An image as the metric gets it from a model. A shape with no area is a false positive."""
    shapes = [_segmentation(title, entry, notes) for title, _, entry in found]
    size, short = (record['width'], record['height']), list[str]()
    outlines = read_segmentations(shapes, [title for title, *_ in found], size, short)
    notes['have a part with fewer than 3 points, which is left out'] += len(short)
    pred = dict(
        polygons=outlines_to_rings(outlines),
        scores=np.array([entry['score'] for *_, entry in found], float),
        labels=np.array([label for _, label, _ in found], np.int64),
    )
    return dict(record, ori_shape=size[::-1], pred_instances=pred)


def read_predictions(path: str | Path, ids_from: str | Path | None) -> CocoFile:
    """A COCO-format file with scores or, with the file that its ids refer to, a results list."""
    with collector_paused(lasting=True):
        content = read_json(path, _parse)
    if isinstance(content, list):
        if ids_from is None:
            raise InputError(
                f'{path}: a results list gives its images and classes only as numbers. Pass '
                '--ids with the COCO file that those numbers refer to.'
            )
        tables = read_json(ids_from)
        # COCO's lists of test images have no annotations.
        tables = CocoFile(ids_from, isinstance(tables, dict) and tables | dict(annotations=[]))
        content = dict(tables.content, annotations=content, info={})
    if not isinstance(content, dict):
        raise InputError(f'{path}: expected a COCO-format object, or a list of results')
    content['info'] = content['info'] if isinstance(content.get('info'), dict) else {}
    with naming(path):
        require_layout(content, _Predictions)
    return CocoFile(path, content)


def _without_trained(ids: dict[int, Any], images: Mapping[Any, Json], keep: bool) -> dict[int, Any]:
    seen = [images[key]['file_name'] for key in ids.values() if images[key].get('trained_on')]
    if not seen:
        return ids
    found = f'The model was trained on {len(seen)} of these {len(ids)} images, first {seen[0]}.'
    if keep:
        _warn(f'{found} So this is no validation score.')
        return ids
    if len(seen) == len(ids):
        raise InputError(f'{found} To score them all the same, pass --score-trained.')
    _warn(f'{found} Those are left out of the score.')
    return {index: key for index, key in ids.items() if not images[key].get('trained_on')}


def score_file(
    file: CocoFile,
    dataset: Any,
    metrics: Sequence[PolygonMetric] = (),
    *,
    only_listed: bool = False,
    by_name: bool = False,
    score_trained: bool = False,
    rename: Mapping[str, str] | None = None,
    each: Callable[[Json, list[Json]], None] | None = None,
) -> dict[str, float]:
    """Log the tables, and return the metrics under the keys that `test.py` gives them.

    Args:
        file: from `read_predictions`. Shapes are polygons, RLE masks or boxes. Categories are
            matched by name.
        dataset: a `PolygonDataset` with the true outlines.
        metrics: the default is one `PolygonMetric()`.
        only_listed: leave out annotated images that the file does not list, and do not refuse it.
        by_name: see `pair_images`.
        score_trained: also score the images that the file marks as `trained_on`.
        rename: for some of the file's categories, the class that each stands for.
        each: also gets each image as the metrics do, with the annotations of its detections.
    """
    path, info, notes = file.path, file.content['info'], Counter[str]()
    metrics = metrics or [PolygonMetric()]
    for metric in metrics:
        metric.dataset_meta, metric.results = dataset.metainfo, []
        metric.num_rays = metric.num_rays or 24  # The padded rings' length is no count of rays.
    records = [dataset.get_data_info(index) for index in range(len(dataset))]
    with naming(path):
        images = {image['id']: image for image in file.images}
        ids = pair_images(images, records, info.get('folder', ''), by_name)
        _check_coverage(images, records, ids, only_listed)
        groups = _group(file, dataset.metainfo['classes'], rename or {})
        for index in sorted(_without_trained(ids, images, score_trained)):
            sample = _sample(records[index], groups[ids[index]], notes)
            for metric in metrics:
                metric.process(None, [sample])
            if each:
                each(sample, [entry for *_, entry in groups[ids[index]]])
        if info.get('score_thr', 0) > info.get('model_score_thr', 1):
            _warn(
                f'{path} has no detections under a score of {info["score_thr"]}, so its AP can be '
                "lower than test.py's. To compare the two, predict without --score-thr."
            )
    for note, count in (+notes).items():
        _warn(f'{count} detection(s) {note}')
    return {f'{m.prefix}/{k}': v for m in metrics for k, v in m.compute_metrics(m.results).items()}
