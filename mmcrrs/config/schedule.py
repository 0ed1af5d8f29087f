"""The `max_epochs` switch."""

from ..compat.runner import STEP_KEYS
from ..errors import InputError, require_count
from .walking import Node, Settings, hook_settings, nested_dicts


def _rescale(node: Node, key: str, factor: float) -> None:
    if node.get(key) is not None and node[key] > 0:
        node[key] = max(1, round(node[key] * factor))


def set_max_epochs(cfg: Settings, epochs: int) -> None:
    """Change the run's length, and with it every stage and interval in proportion."""
    require_count('max_epochs', epochs)
    loop = cfg.get('train_cfg') or {}
    if 'max_epochs' not in loop:
        raise InputError('max_epochs cannot be set: train_cfg does not count epochs')
    factor = epochs / loop['max_epochs']
    if factor == 1:
        return
    loop['max_epochs'] = epochs
    _rescale(loop, 'val_interval', factor)
    _rescale(loop, 'val_begin', factor)
    for stage in nested_dicts(cfg.get('param_scheduler')):
        for key in STEP_KEYS:
            if stage.get(key) is not None:
                stage[key] = round(stage[key] * factor, 9)  # The runner rounds to whole steps.
        if 'milestones' in stage:
            stage['milestones'] = [step * factor for step in stage['milestones']]
    for hook in hook_settings(cfg):
        _rescale(hook, 'num_last_epochs', factor)
        _rescale(hook, 'begin_epoch', factor)
        if 'switch_epoch' in hook:  # It counts from 0, and the last stage must come.
            hook['switch_epoch'] = min(round(hook['switch_epoch'] * factor), epochs - 1)
        if str(hook.get('type')).endswith('CheckpointHook'):
            _rescale(hook, 'interval', factor)
