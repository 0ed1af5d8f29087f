"""Validation and test loops in which no image's result depends on the others in its batch."""

from itertools import groupby
from typing import Any

from mmdet.registry import LOOPS
from mmengine.runner import TestLoop, ValLoop


class _OneShapeAtATime:
    """The data preprocessor would pad a batch to its largest image, which moves the polygons."""

    def run_iter(self, idx: int, data_batch: dict[str, Any]) -> None:
        shapes = [getattr(image, 'shape', None) for image in data_batch['inputs']]
        if None in shapes:  # Test-time augmentation gives a list for each view.
            return super().run_iter(idx, data_batch)  # type: ignore[misc]
        for _, run in groupby(range(len(shapes)), shapes.__getitem__):
            indices = list(run)
            part = {key: items[indices[0] : indices[-1] + 1] for key, items in data_batch.items()}
            super().run_iter(idx, part)  # type: ignore[misc]


@LOOPS.register_module()
class UnpaddedValLoop(_OneShapeAtATime, ValLoop):
    """What `PolygonRunner` builds for a config's `ValLoop`."""


@LOOPS.register_module()
class UnpaddedTestLoop(_OneShapeAtATime, TestLoop):
    """What `PolygonRunner` builds for a config's `TestLoop`."""
