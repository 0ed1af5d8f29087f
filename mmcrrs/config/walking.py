"""Finding things in a config's nest of dicts and lists."""

from collections.abc import Iterator
from typing import Any

# A whole config: a `Config`, or the dict inside one. They share no base class.
Settings = Any
Node = dict[str, Any]
LOADERS = ('train_dataloader', 'val_dataloader', 'test_dataloader')


def nested_dicts(node: Any) -> Iterator[Node]:
    """Every dict inside a part of a config, outermost first."""
    if isinstance(node, dict):
        yield node
        node = list(node.values())
    if isinstance(node, list | tuple):
        for child in node:
            yield from nested_dicts(child)


def data_settings(cfg: Settings) -> list[Node]:
    """Every dict inside the three data loaders: datasets, their wrappers and transforms."""
    return list(nested_dicts([cfg.get(loader) for loader in LOADERS]))


def hook_settings(cfg: Settings) -> list[Node]:
    """Every dict inside the hooks."""
    return list(nested_dicts([cfg.get('default_hooks'), cfg.get('custom_hooks')]))


def innermost(node: Node) -> Node:
    """The dataset of a loader or of a wrapper, inside whatever else wraps it."""
    while 'dataset' in node:
        node = node['dataset']
    return node


def changed_keys(old: Any, new: Any, key: str = '') -> Iterator[str]:
    """The dotted keys at which two nests of settings differ."""
    if isinstance(old, dict) and isinstance(new, dict):
        for name in {**old, **new}:
            yield from changed_keys(old.get(name, ...), new.get(name, ...), f'{key}.{name}')
    elif old != new:
        yield key.lstrip('.')
