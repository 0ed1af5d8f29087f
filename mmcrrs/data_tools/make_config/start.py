"""The weights that training starts from, and what it keeps of them."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from mmengine import Config

from ...checkpoints.work_dir import find_checkpoint
from ...compat.checkpoint_loading import read_meta
from ...config.loading import find_config
from ...errors import InputError
from ...models.warm_start import shared_classes
from .parts import Part

# The bases for starting from `street`, and from the backbone alone.
TUNING_BASE, PLAIN_BASE = 'dinov2_s_cameras_cpu.py', 'dinov2_s_crrs_cpu.py'
DEFAULT_START = 'street'


class Start(NamedTuple):
    """`source` is the `warm_start`, and `kept` its classes that the data does not label."""

    source: str | None
    kept: list[str]
    remark: str
    #: Whether the config must state the source, which may be other than its base's.
    is_chosen: bool = True


def default_base(val: Part) -> Path:
    """A model cannot be scored on images that it was trained on."""
    return find_config(PLAIN_BASE if val.is_known_to(DEFAULT_START) else TUNING_BASE)


def _carried_over(source: str, classes: Sequence[str], keep: bool) -> Start:
    meta = read_meta(find_checkpoint(source, best=True))
    known = list(meta.get('dataset_meta', {}).get('classes', ()))
    shared = shared_classes(classes, known)
    old = [name for index, name in enumerate(classes) if index in shared]
    spare = [name for row, name in enumerate(known) if row not in shared.values()]
    lines = [f'Training starts from {source}. Classes carried over by name: {old or "none"}']
    if new := [name for name in classes if name not in old]:
        lines.append(f'Classes that start untrained: {new}')
    if new and spare:
        lines.append(
            f'{source} also knows {spare}. If a class of yours is one of those, give it that name '
            'under "categories" in your COCO files, and run this again with --overwrite.'
        )
    lines.append(f'The model will have the classes {[*classes, *spare * keep]}.')
    if spare and not keep:
        lines.append(f'To keep the other {len(spare)} of {source} too, pass --keep-classes.')
    return Start(source, spare * keep, '\n'.join(lines))


def choose_start(base: Path, cfg: Config, classes: Sequence[str], val: Part, keep: bool) -> Start:
    """With `keep`, the result also has all the classes of the weights that it starts from."""
    is_plain = base.samefile(find_config(PLAIN_BASE))
    source = cfg.get('warm_start', DEFAULT_START if is_plain else None)
    remark = f'The model will have the classes {list(classes)}.'
    if source == DEFAULT_START and val.is_known_to(DEFAULT_START):
        cause = f'{DEFAULT_START} was trained on some of the validation images'
        if keep:
            raise InputError(f'{cause}, so training cannot start from it and keep its classes')
        return Start(None, [], f'Training starts from the backbone alone: {cause}.\n{remark}')
    if keep and not source:
        raise InputError(f'{base} has no warm_start, and so no classes to keep')
    if keep or source == DEFAULT_START:
        return _carried_over(source, classes, keep)
    return Start(source, [], remark, is_chosen=False)
