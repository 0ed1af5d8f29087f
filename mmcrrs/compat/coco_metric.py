"""MMDetection's `CocoMetric` on a dataset whose labels follow the configured classes.

`CocoMetric` takes label k to be the k-th matching category in its file, and scores every image in
that file. With other labels, or other image ids, it reports a wrong score without a word.
"""

import logging
import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from mmdet.evaluation import CocoMetric
from mmengine.logging import print_log

from ..errors import InputError


def _records(dataset: Any) -> Iterator[dict[str, Any]]:
    return map(dataset.get_data_info, range(len(dataset)))


def _check_images(images: dict[Any, dict[str, Any]], dataset: Any) -> None:
    theirs = {key: image['file_name'].replace('\\', '/') for key, image in images.items()}
    ours = {record['img_id']: record['img_path'] for record in _records(dataset)}
    for key in ours | theirs:
        own, other = (os.path.basename(paths.get(key, 'none')) for paths in (ours, theirs))
        if own != other:
            raise InputError(
                f"CocoMetric's ann_file does not list the dataset's images: the id {key!r} is "
                f'{other} there, and {own} in the dataset. Give the same file to '
                "CocoPolygonDataset and to CocoMetric. CocoMetric cannot follow a dataset's "
                '`split`: it needs a file of only those images, as make_config takes with --val.'
            )


def align_coco_metric(metric: CocoMetric, dataset: Any) -> None:
    """Make the metric match the dataset's labels to its file's categories by name."""
    if metric.cat_ids is not None:  # The runner builds its loops again at each call.
        return
    if metric._coco_api is None:  # It will write its own file from the samples, by label.
        if 'segm' in metric.metrics:
            raise InputError("CocoMetric needs an ann_file to score 'segm'")
        if any(i['bbox_label'] < 0 for record in _records(dataset) for i in record['instances']):
            print_log(
                'CocoMetric knows no ignore regions without a class, so detections in them count '
                'as false. PolygonMetric does know them.',
                'current',
                logging.WARNING,
            )
        return
    _check_images(metric._coco_api.imgs, dataset)
    id_of = {category['name']: key for key, category in metric._coco_api.cats.items()}
    classes = dataset.metainfo['classes']
    if missing := [name for name in classes if name not in id_of]:
        raise InputError(f"CocoMetric's ann_file has no categories named {missing}")
    # The ids must ascend, or the per-class table puts each AP beside another class's name.
    metric.cat_ids = sorted(id_of[name] for name in classes)
    position = np.array([metric.cat_ids.index(id_of[name]) for name in classes])
    write = metric.results2json

    def results2json(results: Sequence[dict[str, Any]], outfile_prefix: str) -> dict[str, str]:
        return write([dict(r, labels=position[r['labels']]) for r in results], outfile_prefix)

    metric.results2json = results2json
