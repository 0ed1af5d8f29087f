"""Settings that live in many places of a config, each changed by one switch.

In a stock config, `data_root`, `img_scale` and `max_epochs` are only variables: redefining one in
a child config silently changes nothing. Here a top-level key of that name takes effect.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from mmengine import Config

from ..compat.runner import STEP_KEYS
from ..errors import InputError, require_count

LOADERS = ('train_dataloader', 'val_dataloader', 'test_dataloader')


def nested_dicts(node: Any) -> Iterator[dict[str, Any]]:
    """Every dict inside a part of a config, outermost first."""
    if isinstance(node, dict):
        yield node
        node = list(node.values())
    if isinstance(node, list | tuple):
        for child in node:
            yield from nested_dicts(child)


def data_settings(cfg: Config) -> list[dict[str, Any]]:
    """Every dict inside the three data loaders: datasets, their wrappers and transforms."""
    return list(nested_dicts([cfg.get(loader) for loader in LOADERS]))


def set_data_root(cfg: Config, root: str) -> None:
    """Point every dataset at another folder."""
    cfg.pop('data_root', None)
    datasets = [node for node in data_settings(cfg) if 'data_root' in node]
    if not datasets:
        raise InputError('the data root cannot be set: no dataset in the config has a data_root')
    old_roots = {str(dataset['data_root']).rstrip('/') for dataset in datasets}
    for dataset in datasets:
        dataset['data_root'] = str(root)
    for metric in nested_dicts([cfg.get('val_evaluator'), cfg.get('test_evaluator')]):
        for old in old_roots:  # `CocoMetric` holds a whole path of its own.
            if str(metric.get('ann_file')).startswith(f'{old}/'):
                metric['ann_file'] = str(root).rstrip('/') + metric['ann_file'][len(old) :]
                break


def _rescale(node: dict[str, Any], key: str, factor: float, least: int) -> None:
    if node.get(key) is not None and node[key] > 0:
        node[key] = max(least, round(node[key] * factor))


def set_max_epochs(cfg: Config, epochs: int) -> None:
    """Change the run's length, and with it every stage and interval in proportion."""
    cfg.pop('max_epochs', None)
    require_count('max_epochs', epochs)
    if 'max_epochs' not in (cfg.get('train_cfg') or {}):
        raise InputError('max_epochs cannot be set: train_cfg does not count epochs')
    factor = epochs / cfg.train_cfg.max_epochs
    if factor == 1:
        return
    cfg.train_cfg.max_epochs = epochs
    _rescale(cfg.train_cfg, 'val_interval', factor, 1)
    _rescale(cfg.train_cfg, 'val_begin', factor, 1)
    for stage in nested_dicts(cfg.get('param_scheduler')):
        for key in STEP_KEYS:
            if stage.get(key) is not None:
                stage[key] = round(stage[key] * factor, 9)  # The runner rounds to whole steps.
        if 'milestones' in stage:
            stage['milestones'] = [step * factor for step in stage['milestones']]
    for hook in nested_dicts([cfg.get('default_hooks'), cfg.get('custom_hooks')]):
        _rescale(hook, 'num_last_epochs', factor, 1)
        _rescale(hook, 'begin_epoch', factor, 1)
        if 'switch_epoch' in hook:  # It counts from 0, and the last stage must come.
            hook['switch_epoch'] = min(round(hook['switch_epoch'] * factor), epochs - 1)
        if str(hook.get('type')).endswith('CheckpointHook'):
            _rescale(hook, 'interval', factor, 1)


def get_img_scale(cfg: Config) -> tuple[int, ...] | None:
    """The (width, height) that test images are resized to fit."""
    steps = nested_dicts(cfg.get('test_dataloader') or cfg.get('train_dataloader'))
    return next(
        (tuple(s['scale']) for s in steps if s.get('type') == 'Resize' and 'scale' in s), None
    )


def set_img_scale(cfg: Config, scale: Sequence[int]) -> None:
    """Change the input's (width, height) in every pipeline."""
    cfg.pop('img_scale', None)
    whole = isinstance(scale, list | tuple) and all(isinstance(side, int) for side in scale)
    if not whole or len(scale) != 2 or min(scale) < 32:
        raise InputError(f'img_scale must be (width, height), each at least 32, got {scale!r}')
    old = get_img_scale(cfg)
    if old is None:
        raise InputError('img_scale cannot be set: the test pipeline has no Resize')
    for step in data_settings(cfg):
        for key in ('scale', 'size', 'img_scale'):
            if isinstance(step.get(key), list | tuple) and tuple(step[key]) == old:
                step[key] = tuple(scale)
        if tuple(step.get('border', ())) == tuple(-side // 2 for side in old):
            step['border'] = tuple(-side // 2 for side in scale)


def apply_switches(cfg: Config) -> None:
    """Apply the top-level `data_root`, `max_epochs` and `img_scale` that a config has."""
    # A config in the stock style has already given its variable to a dataset, and may have
    # others with roots of their own.
    roots = [node.get('data_root') for node in data_settings(cfg)]
    if 'data_root' in cfg and any(roots) and cfg.data_root not in roots:
        set_data_root(cfg, cfg.data_root)
    if 'max_epochs' in cfg and cfg.get('train_cfg'):
        set_max_epochs(cfg, cfg.max_epochs)
    if 'img_scale' in cfg:
        set_img_scale(cfg, cfg.img_scale)
