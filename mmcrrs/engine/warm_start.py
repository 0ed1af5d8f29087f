"""The `warm_start` switch: begin training from a box YOLOX checkpoint."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.logging import print_log
from torch import nn

from ..compat import load_checkpoint
from ..compat.saved_config import saved_config
from ..errors import InputError, naming
from ..models.head import MultiPointYOLOXHead
from ..models.warm_start import WarmStart, convert_box_weights


def _check_normalisation(meta: Mapping[str, Any], own: Any) -> None:
    """Weights that were trained on other inputs load without a fault, and then find nothing."""
    model = meta.get('mmcrrs', {}).get('model') or saved_config(meta).get('model') or {}
    if (theirs := model.get('data_preprocessor')) is None:
        return
    same = bool(theirs.get('bgr_to_rgb') or theirs.get('rgb_to_bgr')) == own._channel_conversion
    for key, plain in (('mean', 0), ('std', 1)):
        ours = getattr(own, key).flatten().tolist() if own._enable_normalize else plain
        same &= np.allclose(theirs.get(key) or plain, ours, rtol=0.01)
    if not same:
        wanted = {key: theirs.get(key) for key in ('mean', 'std', 'bgr_to_rgb')}
        raise InputError(f'it was trained on other inputs: give model.data_preprocessor {wanted}')


def warm_start(model: nn.Module, source: str | Path, classes: Sequence[str]) -> WarmStart:
    """Load a box YOLOX checkpoint, a file or a URL, into a star model, and log what was loaded."""
    head = getattr(model, 'bbox_head', None)
    if not isinstance(head, MultiPointYOLOXHead):
        raise InputError(f'a warm start needs MultiPointYOLOXHead, not {type(head).__name__}')
    checkpoint = load_checkpoint(source)
    with naming(source):
        _check_normalisation(checkpoint.get('meta', {}), model.data_preprocessor)
        result = convert_box_weights(checkpoint, model.state_dict(), classes)
    model.load_state_dict(result.weights, strict=False)
    print_log(f'Warm start from {source}\n{result}', 'current')
    return result
