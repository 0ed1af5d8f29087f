"""The `warm_start` switch: begin training from another model's layers, with its classes by name."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.logging import print_log
from torch import nn

from ..checkpoints.work_dir import find_checkpoint
from ..compat import load_checkpoint
from ..compat.checkpoint_loading import read_file
from ..compat.saved_config import saved_config
from ..errors import InputError, naming
from ..models.head import MultiPointYOLOXHead
from ..models.warm_start import WarmStart, convert_weights
from ..weights import BACKBONES, borrowed, complete, fingerprint, is_shipped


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


def _on_own_backbone(name: str | Path, model: nn.Module) -> dict[str, Any]:
    """A shipped model. The backbone that it leaves out may have come from a local folder."""
    checkpoint, own = read_file(name), model.state_dict()
    if (wanted := str(borrowed(checkpoint))) != fingerprint(own):
        raise InputError(
            f'{name} was trained on all of {BACKBONES[wanted]}, and this model has another '
            'backbone: set warm_start = None'
        )
    complete(checkpoint, own)
    return checkpoint


def warm_start(model: nn.Module, source: str | Path, classes: Sequence[str]) -> WarmStart:
    """Load a polygon model or a box YOLOX into a polygon model, and log what was loaded."""
    head = getattr(model, 'bbox_head', None)
    if not isinstance(head, MultiPointYOLOXHead):
        raise InputError(f'a warm start needs MultiPointYOLOXHead, not {type(head).__name__}')
    source = find_checkpoint(source, best=True)
    checkpoint = _on_own_backbone(source, model) if is_shipped(source) else load_checkpoint(source)
    with naming(source):
        _check_normalisation(checkpoint.get('meta', {}), model.data_preprocessor)
        result = convert_weights(checkpoint, model.state_dict(), classes)
    model.load_state_dict(result.weights, strict=False)
    print_log(f'Warm start from {source}\n{result}', 'current')
    return result
