"""What the runner holds a validation or test set to, so that its score means what it says."""

import logging
import os
from collections.abc import Mapping, Sequence
from typing import Any

from mmengine.logging import print_log

from ..checkpoints.history import LegacyRun, record_digest
from ..datasets.wrappers import Selection, leaves, records
from ..errors import InputError

PRIORS_AN_OBJECT = 10


def _digests(dataset: Any) -> list[str | None]:
    """None for an image in remote storage."""
    return [record_digest(r) if os.path.isfile(r['img_path']) else None for r in records(dataset)]


def image_digests(dataset: Any) -> frozenset[str]:
    """The digests of all the images that a dataset can give."""
    return frozenset(filter(None, (d for leaf in leaves(dataset) for d in _digests(leaf))))


def without_trained(dataset: Any, trained: frozenset[str]) -> Any:
    """The dataset itself, or a selection without the images that the model was trained on."""
    seen = [digest in trained for digest in _digests(dataset)] if trained else []
    if not any(seen):
        return dataset
    found = (
        f'{sum(seen)} of the {len(seen)} images to score, first '
        f'{dataset.get_data_info(seen.index(True))["img_path"]}'
    )
    option = 'To score training images all the same, pass --cfg-options score_trained=True.'
    if all(seen):
        raise InputError(f'the model is trained on {found}, so none is left. {option}')
    message = f'The model is trained on {found}. Those are left out of the score. {option}'
    print_log(message, 'current', logging.WARNING)
    return Selection(dataset, [index for index, known in enumerate(seen) if not known])


def keeps_legacy_split(run: LegacyRun, settings: Mapping[str, Any], dataset: Any) -> bool:
    """Whether 0.1.0's split of a dataset is the one that a checkpoint of 0.1.0 was trained on."""
    if all(run.fits(leaf) for leaf in leaves(dataset) if getattr(leaf, 'legacy_size', None)):
        return True
    cause = (
        'the checkpoint is from mmcrrs 0.1.0, which kept no list of its training images, and was '
        'trained with another number of images, val_ratio or seed. So it may have been trained on '
        'some of these validation images.'
    )
    if run.is_of(settings):
        raise InputError(
            f'{cause} Restore the data that it had, or score it on new images. To go on '
            'regardless, pass --cfg-options legacy_split=False.'
        )
    print_log(f'If this is the data that it knows, beware: {cause}', 'current', logging.WARNING)
    return False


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
