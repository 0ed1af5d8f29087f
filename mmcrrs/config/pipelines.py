"""The switches that change pipelines: `img_scale` and `pipeline_steps`."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..errors import InputError
from .walking import Node, Settings, data_settings, hook_settings, nested_dicts

Size = tuple[int, ...]
_SIZE_KEYS = ('scale', 'size', 'img_scale', 'crop_size')


def get_img_scale(cfg: Settings) -> Size | None:
    """The (width, height) that test images are resized to fit."""
    steps = nested_dicts(cfg.get('test_dataloader') or cfg.get('train_dataloader'))
    return next(
        (tuple(s['scale']) for s in steps if s.get('type') == 'Resize' and 'scale' in s), None
    )


def _size(step: Node, key: str) -> Size | None:
    return tuple(step[key]) if isinstance(step.get(key), list | tuple) else None


def mosaic_border(size: Sequence[int]) -> Size:
    """The `border` with which an affine step crops a mosaic back to this size."""
    return tuple(-side // 2 for side in size)


def set_img_scale(cfg: Settings, scale: Sequence[int], inherited: Size | None = None) -> None:
    """Change the input's (width, height) in every pipeline.

    Args:
        inherited: the size to replace, if it is still in use. Otherwise the test pipeline's is,
            unless the config has put `scale` into its steps itself, as stock configs do.
    """
    whole = isinstance(scale, list | tuple) and all(isinstance(side, int) for side in scale)
    if not whole or len(scale) != 2 or min(scale) < 32:
        raise InputError(f'img_scale must be (width, height), each at least 32, got {scale!r}')
    steps, new = data_settings(cfg) + hook_settings(cfg), tuple(scale)
    in_use = {_size(step, key) for step in steps for key in _SIZE_KEYS} - {None}
    old = inherited if inherited in in_use else new if new in in_use else get_img_scale(cfg)
    if old is None:
        raise InputError('img_scale cannot be set: the test pipeline has no Resize')
    for step in steps:
        if step.get('type') == 'RandomResize' and _size(step, 'scale') == (2 * old[0], 2 * old[1]):
            step['scale'] = (2 * new[0], 2 * new[1])  # It resizes a whole mosaic.
        else:
            step.update({key: new for key in _SIZE_KEYS if _size(step, key) == old})
        if _size(step, 'border') == mosaic_border(old):
            step['border'] = mosaic_border(new)


def _holders(nodes: list[Node], name: str) -> list[tuple[Node, int]]:
    """Each dataset whose pipeline has a step of this type, with the first such step's place."""
    types = [(node, [s.get('type') for s in node.get('pipeline') or ()]) for node in nodes]
    found = [(node, names.index(name)) for node, names in types if name in names]
    if not found:
        raise InputError(f'pipeline_steps names {name}, which is in no pipeline that it changes')
    return found


def set_pipeline_steps(cfg: Settings, changes: Mapping[str, Any]) -> None:
    """Change steps by their type: a dict updates one in every pipeline, and None removes it.

    A dict with `after=TYPE` adds the step there in training, or moves it there.
    """
    if not isinstance(changes, Mapping):
        raise InputError(f'pipeline_steps must be a dict with steps as its keys, got {changes!r}')
    for name, change in changes.items():
        if change is not None and 'after' in change:
            training = list(nested_dicts(cfg.get('train_dataloader')))
            for node in training:
                if 'pipeline' in node:
                    node['pipeline'] = [s for s in node['pipeline'] if s.get('type') != name]
            added = {'type': name} | {key: change[key] for key in change if key != 'after'}
            for node, at in _holders(training, change['after']):
                node['pipeline'] = [*node['pipeline'][: at + 1], added, *node['pipeline'][at + 1 :]]
            continue
        for node, _ in _holders(data_settings(cfg), name):
            node['pipeline'] = [
                {**step, **change} if step.get('type') == name else step
                for step in node['pipeline']
                if change is not None or step.get('type') != name
            ]
