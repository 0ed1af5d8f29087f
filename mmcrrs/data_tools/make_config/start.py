"""The weights that training starts from."""

from collections.abc import Sequence
from pathlib import Path

from mmengine import Config

from ...compat.checkpoint_loading import read_file
from ...config.loading import find_config
from ...config.writing import assignment
from ...models.warm_start import shared_classes
from .parts import Part

DEFAULT_BASE = 'dinov2_s_crrs_cpu.py'
DEFAULT_START = 'street'


def _carried_over(classes: Sequence[str]) -> str:
    known = list(read_file(DEFAULT_START)['meta']['dataset_meta']['classes'])
    shared = shared_classes(classes, known)
    old = [name for index, name in enumerate(classes) if index in shared]
    text = f'\nTraining starts from {DEFAULT_START}. Classes carried over by name: {old or "none"}'
    if new := [name for name in classes if name not in old]:
        text += f'\nClasses that start untrained: {new}'
        if spare := [name for row, name in enumerate(known) if row not in shared.values()]:
            text += (
                f'\n{DEFAULT_START} also knows {spare}. If a class of yours is one of those, give '
                'it that name under "categories" in your COCO files, and run this again with '
                '--overwrite.'
            )
    return text


def choose_start(
    base: Path, cfg: Config, classes: Sequence[str], val: Part
) -> tuple[list[str], str]:
    """The lines that choose the weights to start from, and what to tell the user."""
    is_default = base.samefile(find_config(DEFAULT_BASE))
    if cfg.get('warm_start', is_default and DEFAULT_START) != DEFAULT_START:
        return [], ''
    if val.is_known_to(DEFAULT_START):
        return [assignment('warm_start', None)], (
            f'\nTraining starts from the backbone alone: {DEFAULT_START} was trained on some of '
            'the validation images.'
        )
    return [assignment('warm_start', DEFAULT_START)], _carried_over(classes)
