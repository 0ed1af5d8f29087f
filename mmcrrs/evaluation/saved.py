"""Polygon mAP of a predictions file from any tool, through the metric that scores a model."""

import logging
import math
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.logging import print_log

from ..datasets.coco_format import read_segmentations
from ..errors import InputError, naming
from ..files import read_json
from ..geometry import outlines_to_rings
from .metric import PolygonMetric

Json = dict[str, Any]


def _warn(message: str) -> None:
    print_log(message, 'current', logging.WARNING)


def _by_id(kind: str, entries: Sequence[Json]) -> dict[Any, Json]:
    found = {entry['id']: entry for entry in entries}
    if len(found) < len(entries):
        raise InputError(f'several {kind} have the same id')
    return found


def _parts(name: str) -> list[str]:
    """A path's names from the last to the first. macOS writes accents as separate characters."""
    parts = unicodedata.normalize('NFC', name).replace('\\', '/').split('/')
    return [part for part in reversed(parts) if part not in ('', '.')]


def _shared_depth(a: list[str], b: list[str]) -> int:
    return next(
        (i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(map(len, (a, b)))
    )


def _match_images(images: Mapping[Any, Json], records: Sequence[Json]) -> dict[int, Any]:
    """For each record that the file lists, its id there. Folders count only to break a tie."""
    namesakes = defaultdict(list)
    ids: dict[int, Any] = {}
    for index, record in enumerate(records):
        parts = _parts(record['img_path'])
        namesakes[parts[0]].append((index, parts))
    for key, image in images.items():
        name, parts = image['file_name'], _parts(image['file_name'])
        depths = {index: _shared_depth(parts, other) for index, other in namesakes[parts[0]]}
        if not depths:
            continue
        index = max(depths, key=depths.__getitem__)
        if Counter(depths.values())[depths[index]] > 1:
            raise InputError(
                f'{name} could be any of {len(depths)} annotated images of that name: start its '
                'file_name with its folder'
            )
        if ids.setdefault(index, key) != key:
            raise InputError(f'it lists the image {records[index]["img_path"]} twice')
        size = records[index]['width'], records[index]['height']
        if (image.get('width', size[0]), image.get('height', size[1])) != size:
            raise InputError(
                f'{name} is {image.get("width")}x{image.get("height")} here, but '
                f'{size[0]}x{size[1]} in the annotations'
            )
    return ids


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


def _group(content: Json, classes: Sequence[str]) -> dict[Any, list[tuple[str, int, Json]]]:
    """Each image's detections of the scored classes, as (name in messages, label, entry)."""
    names = {key: c['name'] for key, c in _by_id('categories', content['categories']).items()}
    labels = {name: label for label, name in enumerate(classes)}
    if labels.keys().isdisjoint(names.values()):
        raise InputError(f'none of its categories, {list(names.values())}, is in {list(classes)}')
    if absent := [name for name in classes if name not in names.values()]:
        _warn(f'The predictions have no category for {absent}: such objects count as missed')
    groups: dict[Any, list[tuple[str, int, Json]]] = {
        image['id']: [] for image in content['images']
    }
    others: Counter[str] = Counter()
    for position, entry in enumerate(content['annotations']):
        title = f'detection {entry.get("id", position)}'
        with naming(title):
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


def _segmentation(title: str, entry: Json, notes: Counter[str]) -> Any:
    if entry.get('segmentation'):
        return entry['segmentation']
    notes['have no segmentation, and are scored by their box'] += 1
    with naming(title):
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


def _read(path: str | Path, ids_from: str | Path | None) -> Json:
    """A predictions file in the full COCO form."""
    content = read_json(path)
    if isinstance(content, list):
        if ids_from is None:
            raise InputError(
                f'{path}: a results list gives its images and classes only as numbers. Pass '
                '--ids with the COCO file that those numbers refer to.'
            )
        tables = read_json(ids_from)
        with naming(ids_from):
            content = dict(
                images=tables['images'], categories=tables['categories'], annotations=content
            )
    if not isinstance(content, dict):
        raise InputError(f'{path}: expected a COCO-format object, or a list of results')
    return content


def score_file(
    path: str | Path,
    dataset: Any,
    metrics: Sequence[PolygonMetric] = (),
    ids_from: str | Path | None = None,
    only_listed: bool = False,
) -> dict[str, float]:
    """Log the tables, and return the metrics under the keys that `test.py` gives them.

    Args:
        path: a COCO-format file with scores, or a COCO results list. Shapes are polygons, RLE
            masks or boxes. Images are matched by file name, and categories by name.
        dataset: a `PolygonDataset` with the true outlines.
        metrics: the default is one `PolygonMetric()`.
        ids_from: the COCO file that a results list's ids refer to.
        only_listed: leave out annotated images that the file does not list, and do not refuse it.
    """
    content, notes = _read(path, ids_from), Counter[str]()
    metrics = metrics or [PolygonMetric()]
    for metric in metrics:
        metric.dataset_meta, metric.results = dataset.metainfo, []
        metric.num_rays = metric.num_rays or 24  # The padded rings' length is no count of rays.
    records = [dataset.get_data_info(index) for index in range(len(dataset))]
    with naming(path):
        images = _by_id('images', content['images'])
        ids = _match_images(images, records)
        _check_coverage(images, records, ids, only_listed)
        groups = _group(content, dataset.metainfo['classes'])
        for index in sorted(ids):
            sample = _sample(records[index], groups[ids[index]], notes)
            for metric in metrics:
                metric.process(None, [sample])
        info = content['info'] if isinstance(content.get('info'), dict) else {}
        if info.get('score_thr', 0) > info.get('model_score_thr', 1):
            _warn(
                f'{path} has no detections under a score of {info["score_thr"]}, so its AP can be '
                "lower than test.py's. To compare the two, predict without --score-thr."
            )
    for note, count in (+notes).items():
        _warn(f'{count} detection(s) {note}')
    return {f'{m.prefix}/{k}': v for m in metrics for k, v in m.compute_metrics(m.results).items()}
