"""The switches that change pipelines: `img_scale` and `pipeline_steps`."""

from collections.abc import Mapping, Sequence
from typing import Any

from mmengine import ConfigDict

from ..errors import InputError
from .walking import Node, Settings, data_settings, hook_settings, nested_dicts

Size = tuple[int, ...]
_PIPELINE_KEYS = ('pipeline', 'switch_pipeline')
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
        elif step.get('type') != 'ObjectCrop':  # Its size is its own, even where the two are equal.
            step.update({key: new for key in _SIZE_KEYS if _size(step, key) == old})
        if _size(step, 'border') == mosaic_border(old):
            step['border'] = mosaic_border(new)


def _pipelines(nodes: list[Node], name: str) -> list[list[Node]]:
    """The pipelines that have a step of this type, as lists to change in place."""
    for node in nodes:
        node.update({key: list(node[key]) for key in _PIPELINE_KEYS if node.get(key)})
    pipelines = [node[key] for node in nodes for key in _PIPELINE_KEYS if node.get(key)]
    return [steps for steps in pipelines if any(step.get('type') == name for step in steps)]


def set_pipeline_steps(cfg: Settings, changes: Mapping[str, Any]) -> None:
    """Change steps by their type: a dict updates one in every pipeline, and None removes it.

    A dict with `after=TYPE` adds the step there in training, or moves it there.
    """
    if not isinstance(changes, Mapping):
        raise InputError(f'pipeline_steps must be a dict with steps as its keys, got {changes!r}')
    for name, change in changes.items():
        if not (change is None or isinstance(change, Mapping)):
            raise InputError(f'pipeline_steps.{name} must be a dict or None, got {change!r}')
        if name == 'Mosaic' and change is None:
            raise InputError('to train without Mosaic, set mosaic = False')
        if name == 'Pad' and change and (change.get('size') or change.get('pad_to_square')):
            change = {'size_divisor': None, **change}  # `Pad` takes only one of them.
        anchor = (change or {}).get('after')
        loaders = nested_dicts(cfg.get('train_dataloader')) if anchor else data_settings(cfg)
        nodes = [*loaders, *hook_settings(cfg)]
        if not _pipelines(nodes, anchor or name):
            raise InputError(f'pipeline_steps names {anchor or name}, which is in no pipeline')
        for steps in _pipelines(nodes, name):
            if anchor or change is None:
                steps[:] = [step for step in steps if step.get('type') != name]
            else:
                steps[:] = [ConfigDict(s, **change) if s.get('type') == name else s for s in steps]
        for steps in _pipelines(nodes, anchor) if anchor else ():
            settings = {key: value for key, value in change.items() if key != 'after'}
            place = [step.get('type') for step in steps].index(anchor) + 1
            steps.insert(place, ConfigDict(type=name, **settings))
