"""The `warm_start` switch: begin training from a box YOLOX checkpoint."""

from collections.abc import Sequence
from pathlib import Path

from mmengine.logging import print_log
from torch import nn

from ..compat import load_checkpoint
from ..errors import InputError, naming
from ..models.head import MultiPointYOLOXHead
from ..models.warm_start import WarmStart, convert_box_weights


def warm_start(model: nn.Module, source: str | Path, classes: Sequence[str]) -> WarmStart:
    """Load a box YOLOX checkpoint, a file or a URL, into a star model, and log what was loaded."""
    head = getattr(model, 'bbox_head', None)
    if not isinstance(head, MultiPointYOLOXHead):
        raise InputError(f'a warm start needs MultiPointYOLOXHead, not {type(head).__name__}')
    if head.num_classes != len(classes):
        raise InputError(
            f'model.bbox_head.num_classes is {head.num_classes}, but the dataset has '
            f'{len(classes)} classes: {list(classes)}'
        )
    checkpoint = load_checkpoint(source)
    with naming(source):
        result = convert_box_weights(checkpoint, model.state_dict(), classes)
    model.load_state_dict(result.weights, strict=False)
    print_log(f'Warm start from {source}\n{result}', 'current')
    return result
