"""Rebuild a detector from the settings in a checkpoint that anyone may have written.

Handing those settings to a registry would be running them: a `type` can name any importable
callable, `_scope_` imports a module, and `init_cfg` fetches a URL. So they are copied through a
filter that admits plain values and a short list of layers, and the model may not grow past the
weights that came with it.
"""

import importlib
import itertools
import weakref
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from mmdet.registry import MODELS
from mmengine import ConfigDict, DefaultScope
from torch import Tensor, nn
from torch.nn.modules.module import register_module_parameter_registration_hook

from ..errors import InputError

# Constructors that only make layers: none reads a file, imports a name or evaluates text.
# That holds for `HubBackbone` once it has its `architecture`.
# fmt: off
SAFE_TYPES = frozenset({
    'YOLOX', 'DetDataPreprocessor', 'MultiPointYOLOXHead', 'RayRefiner', 'ContourRefiner',
    'HubBackbone', 'PatchNeck',
    'CSPDarknet', 'CSPNeXt', 'MobileNetV2', 'ResNet', 'ResNetV1d', 'ResNeXt',
    'YOLOXPAFPN', 'CSPNeXtPAFPN', 'FPN', 'PAFPN',
    'Conv', 'Conv2d', 'BN', 'BN2d', 'SyncBN', 'GN',
    'SiLU', 'Swish', 'HSwish', 'ReLU', 'ReLU6', 'LeakyReLU', 'GELU',
})
# fmt: on
# Left out, with every key that starts with `loss`. `Settings` reads `test_cfg`.
_DROPPED = ('_scope_', 'init_cfg', 'pretrained', 'train_cfg', 'test_cfg', 'batch_augments')
MAX_VALUES = 5000
MAX_NUMBER = 16384
# Settings that multiply the memory of a forward pass without needing any weights.
_TIGHT_LIMITS = {'scale_factor': 2, 'size': 256, 'pad_size_divisor': 256}
# RegNet, ResNeXt, Res2Net and ResNeSt make each block as ResNet's, and then replace its layers.
_REGISTRATIONS_A_WEIGHT = 4


def import_modules(names: Iterable[str]) -> None:
    """Import the modules that register a user's own layers. The names must not come from a file."""
    for name in names:
        try:
            importlib.import_module(name)
        except ImportError as error:
            raise InputError(f'cannot import {name}: {error}; is it on PYTHONPATH?') from error


def _checked_type(name: Any, allowed: Collection[str]) -> str:
    if not isinstance(name, str):
        raise InputError(f'a type must be a name, got a {type(name).__name__}')
    name = name.removeprefix('mmdet.')
    if name == 'YOLOXHead':
        raise InputError('it is a box detector: convert it with convert_box_checkpoint.py')
    if name not in allowed:
        raise InputError(
            f'its model has the type {name!r}, which is not known to be safe. If that is a class '
            'of your own, import its module and allow it by name: allow_types=[...] in Python, or '
            '--import MODULE --allow-type NAME.'
        )
    # For a name that it lacks, `MODELS.get` would try an import.
    if name not in MODELS.module_dict and name not in MODELS.root.module_dict:
        raise InputError(f'the type {name!r} is not registered: import its module first')
    return name


def filter_model_cfg(cfg: Mapping[str, Any], allow_types: Collection[str] = ()) -> dict[str, Any]:
    """A copy of a model's config with only what inference needs. Anything unsafe is an error."""
    allowed, seen = SAFE_TYPES.union(allow_types), itertools.count()

    def copy(value: Any, key: str) -> Any:
        if next(seen) > MAX_VALUES:  # A pickle can hold a cycle, or one list a billion times.
            raise InputError(f'its model has more than {MAX_VALUES:,} settings')
        if key == 'type':
            return _checked_type(value, allowed)
        if isinstance(value, dict):
            if str(value.get('type')).endswith('HubBackbone') and not value.get('architecture'):
                raise InputError('its backbone has no architecture, and would fetch one by name')
            kept = [k for k in value if k not in _DROPPED and not str.startswith(k, 'loss')]
            return {k: copy(value[k], k) for k in kept}
        if isinstance(value, list | tuple):
            items = [copy(item, key) for item in value]
            return items if isinstance(value, list) else tuple(items)
        limit = _TIGHT_LIMITS.get(key, MAX_NUMBER)
        if isinstance(value, int | float) and not abs(value) <= limit:
            raise InputError(f"its model's {key} is beyond the limit of {limit:,}")
        if value is None or isinstance(value, int | float | str):
            return value
        raise InputError(f"its model's {key} is a {type(value).__name__}, and not plain data")

    return copy(cfg, 'model')


@contextmanager
def _no_larger_than(state: Mapping[str, Tensor]) -> Iterator[None]:
    """Stop a build that holds more than the weights could fill.

    A parameter is registered before it is filled, and counts until it is freed.
    """
    # By storage, since a view can claim any shape.
    storages = [tensor.untyped_storage() for tensor in state.values()]
    room = sum({storage.data_ptr(): storage.nbytes() for storage in storages}.values())
    watchers: list[weakref.finalize] = []

    def release(values: int) -> None:
        nonlocal room
        room += values

    def count(module: nn.Module, name: str, parameter: Tensor) -> None:
        nonlocal room
        room -= parameter.numel()
        watchers.append(weakref.finalize(parameter, release, parameter.numel()))
        if room < 0 or len(watchers) > _REGISTRATIONS_A_WEIGHT * len(state):
            raise InputError('its settings describe a larger model than its weights')

    handle = register_module_parameter_registration_hook(count)
    try:
        yield
    finally:
        handle.remove()
        for watcher in watchers:
            watcher.detach()


def build_detector(checkpoint: Mapping[str, Any], allow_types: Collection[str] = ()) -> nn.Module:
    """The checkpoint's detector with its weights, on the CPU and in evaluation mode."""
    cfg = filter_model_cfg(checkpoint['meta']['mmcrrs']['model'], allow_types)
    cfg['bbox_head']['loss_reg'] = None  # It only predicts.
    state = {
        name: tensor
        for name, tensor in checkpoint['state_dict'].items()
        if not name.startswith(('bbox_head.loss', 'data_preprocessor.'))
    }
    with DefaultScope.overwrite_default_scope('mmdet'), _no_larger_than(state):
        model = MODELS.build(ConfigDict(cfg))
    own = {k: v for k, v in model.state_dict().items() if not k.startswith('bbox_head.loss')}
    for name in sorted(own.keys() | state.keys()):
        if name not in own or name not in state or own[name].shape != state[name].shape:
            raise InputError(f'its weights do not fit its own settings, first at {name}')
        if not torch.isfinite(state[name]).all():
            raise InputError(f'{name} holds NaN or infinity')
    model.load_state_dict(state, strict=False)
    model.eval()
    return model.requires_grad_(False)
