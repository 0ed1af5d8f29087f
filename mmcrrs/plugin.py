"""Importing this registers every part in MMDetection's registries. `compat` must come first."""

__all__ = [
    *('compat', 'config', 'engine', 'models'),
    *('coco', 'metric', 'mixing', 'transforms', 'visualizer', 'woodscape'),
]
