"""Laying a config over its bases, with its switches applied.

A switch is a top-level key that changes a setting wherever the config holds it. In a stock config,
`data_root`, `img_scale` and `max_epochs` are only variables: redefining one in a child silently
changes nothing. Here each takes effect once, in the file that states it, so a child always wins.

A key that starts with `recipe_` holds a whole layer of settings and switches. That lets several
bases change one part, where MMEngine would refuse them for sharing a key.
"""

import copy
from collections.abc import Callable, Mapping
from functools import partial
from itertools import groupby
from typing import Any

from mmengine import Config, ConfigDict

from .data import data_roots, redirect_data, set_data_source
from .mosaic import refit_mosaic, set_mosaic
from .pipelines import get_img_scale, set_img_scale, set_pipeline_steps
from .schedule import set_max_epochs
from .walking import LOADERS, Node, Settings

# These stay in a base after they have acted, for a child to read as `_base_.img_scale`.
VARIABLES = ('data_root', 'img_scale', 'max_epochs')
SWITCHES = (*VARIABLES, 'data_source', 'mosaic', 'pipeline_steps')
RECIPE = 'recipe_'
# The key under which a base lists its variables that must not act again.
SPENT = '_spent_'

_EARLY: dict[str, Any] = dict(max_epochs=set_max_epochs, data_source=set_data_source)
stock_merge: Callable[..., Any] = Config._merge_a_into_b


def is_ours(settings: Settings) -> bool:
    """Whether a whole config is one for mmcrrs. Any other is read as MMEngine reads it."""
    imports = settings.get('custom_imports')
    names = imports.get('imports') or () if isinstance(imports, Mapping) else ()
    packages = [name.split('.')[0] for name in ([names] if isinstance(names, str) else names)]
    return settings.get('runner_type') == 'PolygonRunner' or 'mmcrrs' in packages


def _acts(key: str, value: Any) -> bool:
    """Whether a top-level entry is a switch or a recipe, and not a variable that holds a step."""
    if key == 'mosaic' and isinstance(value, Mapping) and 'type' in value:
        return False
    return key in SWITCHES or (key.startswith(RECIPE) and isinstance(value, Mapping))


def _delete_listed(own: Any, base: Any) -> None:
    """`_delete_=[names]` drops those inherited settings, where `_delete_=True` drops them all."""
    if not isinstance(own, dict):
        return
    if isinstance(own.get('_delete_'), list | tuple):
        for name in own.pop('_delete_'):
            if isinstance(base, dict):
                base.pop(name, None)
    for key, value in own.items():
        _delete_listed(value, base.get(key) if isinstance(base, dict) else None)


def _can_act(switch: str, cfg: Settings) -> bool:
    """A base with only some parts of a config may lack the one that a switch changes."""
    return any(map(cfg.get, ('train_cfg',) if switch == 'max_epochs' else LOADERS))


def _set_steps(cfg: Settings, changes: Mapping[str, Any]) -> None:
    set_pipeline_steps(cfg, changes)
    if {'Resize', 'CenteredAffine', 'RandomAffine'} & set(changes):
        refit_mosaic(cfg)


def _lay(own: Node, base: ConfigDict, allow_list_keys: bool = False) -> ConfigDict:
    """One layer on a base. Both are used up, and a switch that cannot act yet is left in."""
    switches = {key: own.pop(key) for key in list(own) if _acts(key, own[key])}
    for key in [key for key in switches if key.startswith(RECIPE)]:
        base = _lay(dict(switches.pop(key)), base)
    source = switches.get('data_source')
    if isinstance(source, Mapping) and 'type' in source and 'data_root' in switches:
        switches['data_source'] = {'data_root': str(switches['data_root']), **source}
    roots, scale = data_roots(base), get_img_scale(base)
    # These act before the merge if they can, so that the layer's own values stay as it states them.
    for key, setter in _EARLY.items():
        if key in switches and _can_act(key, base):
            setter(base, switches.pop(key))
    _delete_listed(own, base)
    merged = stock_merge(own, base, allow_list_keys)
    late = dict(
        _EARLY,
        data_root=partial(redirect_data, inherited=roots),
        mosaic=set_mosaic,
        pipeline_steps=_set_steps,
        img_scale=partial(set_img_scale, inherited=scale),
    )
    for key, setter in late.items():
        if key in switches and _can_act(key, merged):
            setter(merged, switches.pop(key))
    merged.update(switches)
    return merged


def overlay(own: Mapping[str, Any], base: Mapping[str, Any], list_keys: bool = False) -> ConfigDict:
    """A file's settings on those of its bases, with every switch and recipe among them applied.

    A base with only a part of a config cannot apply its own, so those act here, in the
    order of the bases and before the file's.

    Args:
        list_keys: take a number as a key into a list, as `--cfg-options` does.
    """
    merged = ConfigDict(copy.deepcopy(base))
    spent = merged.pop(SPENT, ()) if is_ours(merged) else tuple(merged)
    variables = {key: merged.pop(key) for key in VARIABLES if key in merged and key in spent}
    waiting = {k: merged.pop(k) for k in list(merged) if k not in spent and _acts(k, merged[k])}
    runs = groupby(waiting.items(), lambda item: item[0].startswith(RECIPE))
    for layer in (*(dict(run) for _, run in runs), own):
        variables |= {key: layer[key] for key in VARIABLES if key in layer}
        merged = _lay(copy.deepcopy(dict(layer)), merged, list_keys and layer is own)
    variables = {key: value for key, value in variables.items() if key not in merged}
    merged.update({**variables, SPENT: tuple(variables)})
    return merged


def finished(settings: Mapping[str, Any]) -> ConfigDict:
    """The result of `overlay`, without spent switches and helper variables such as `_steps`."""
    spent = settings.get(SPENT, ())
    return ConfigDict({k: v for k, v in settings.items() if k not in spent and k[0] != '_'})


def apply_switches(cfg: Config) -> None:
    """Apply the switches that a program has set on a loaded config, as in `cfg.max_epochs = 5`."""
    if is_ours(cfg):
        object.__setattr__(cfg, '_cfg_dict', finished(overlay({}, cfg._cfg_dict)))
