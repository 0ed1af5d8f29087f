"""Keeping a model's training images out of its scores."""

import logging
from typing import Any

from mmengine.logging import print_log

from ..checkpoints.history import History
from ..datasets.looks import record_looks
from ..datasets.wrappers import Selection, leaves, records
from ..errors import InputError

_OPTION = 'To score training images all the same, pass --cfg-options score_trained=True.'


def after_training(history: History, dataset: Any) -> History:
    """A model's history once it has seen all the images that a dataset can give."""
    return history.adding(record_looks([r for leaf in leaves(dataset) for r in records(leaf)]))


def without_trained(dataset: Any, history: History) -> Any:
    """The dataset itself, or a selection without the images that the model was trained on."""
    if not history.images:
        return dataset
    seen = [history.knows_look(look) for look in record_looks(list(records(dataset)))]
    if not any(seen):
        return dataset
    found = (
        f'{sum(seen)} of the {len(seen)} images to score, first '
        f'{dataset.get_data_info(seen.index(True))["img_path"]}'
    )
    if all(seen):
        raise InputError(f'the model is trained on {found}, so none is left. {_OPTION}')
    message = f'The model is trained on {found}. Those are left out of the score. {_OPTION}'
    print_log(message, 'current', logging.WARNING)
    return Selection(dataset, [index for index, known in enumerate(seen) if not known])
