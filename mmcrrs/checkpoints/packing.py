"""What `tools/pack_weights.py` does."""

from pathlib import Path

import torch

from ..compat import load_checkpoint
from ..errors import InputError, naming
from ..files import atomic_path
from ..outputs import check_outputs
from ..weights import BACKBONES, PREFIX, fingerprint
from .format import current_settings
from .work_dir import find_checkpoint


def pack_weights(source: str | Path, out: Path, overwrite: bool = False) -> None:
    """Write a checkpoint as it ships: for any camera, and with no backbone, optimiser or config."""
    source = find_checkpoint(source)
    check_outputs([out], [Path(source)], overwrite)
    checkpoint = load_checkpoint(source)
    with naming(source):
        meta = checkpoint.get('meta', {})
        settings, state = current_settings(meta), checkpoint['state_dict']
        if (backbone := fingerprint(state)) not in BACKBONES:
            raise InputError(f'its backbone must be one of {list(BACKBONES.values())}, and frozen')
    settings.update(borrowed=backbone, views='auto')
    packed = dict(
        meta=dict(dataset_meta=meta['dataset_meta'], mmcrrs=settings),
        state_dict={k: v.contiguous() for k, v in state.items() if not k.startswith(PREFIX)},
    )
    with atomic_path(out) as partial, open(partial, 'wb') as file:
        torch.save(packed, file)
