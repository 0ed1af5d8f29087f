"""What the runner holds a validation or test set to, so that its score means what it says."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from mmengine.logging import print_log

from ..datasets.wrappers import records
from ..errors import InputError

PRIORS_AN_OBJECT = 10


def check_class_count(model: Any, classes: Sequence[str]) -> None:
    """Refuse a model's config whose head has another number of classes than the dataset."""
    head = (model.get('bbox_head') if isinstance(model, Mapping) else None) or {}
    if head.get('num_classes', len(classes)) != len(classes):
        raise InputError(
            f'model.bbox_head.num_classes is {head["num_classes"]}, but the dataset has '
            f'{len(classes)} classes: {list(classes)}'
        )


def check_caps(model: Mapping[str, Any], dataset: Any) -> None:
    """Name each cap in a model's config that is too low for the most crowded image."""
    test_cfg, refiner = model.get('test_cfg') or {}, model.get('bbox_head', {}).get('refiner') or {}
    caps = (
        ('test_cfg.max_per_img', test_cfg.get('max_per_img'), 1),
        ('test_cfg.nms_pre', test_cfg.get('nms_pre'), PRIORS_AN_OBJECT),
        ('bbox_head.refiner.top_k', refiner.get('top_k'), PRIORS_AN_OBJECT),
    )
    if not any(cap for _, cap, _ in caps):
        return
    most = max(sum(not i['ignore_flag'] for i in r.get('instances', ())) for r in records(dataset))
    for name, cap, each in caps:
        if cap and cap < most * each:
            print_log(
                f'An image has {most} objects, so model.{name}={cap} can lower the score. Raise '
                f'it to {most * each} or more.',
                'current',
                logging.WARNING,
            )
