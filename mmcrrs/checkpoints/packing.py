"""What `tools/pack_weights.py` does."""

from pathlib import Path

import torch

from ..compat import load_checkpoint
from ..errors import InputError, naming
from ..files import atomic_path
from ..outputs import check_outputs
from ..weights import BACKBONES, PREFIX, fetch_backbone, fingerprint
from .format import current_settings
from .work_dir import find_checkpoint


def pack_weights(source: str | Path, out: Path, overwrite: bool = False) -> None:
    """Write a checkpoint as it ships: for any camera, and with only what has been trained."""
    source = find_checkpoint(source)
    check_outputs([out], [Path(source)], overwrite)
    checkpoint = load_checkpoint(source)
    with naming(source):
        meta = checkpoint.get('meta', {})
        settings, state = current_settings(meta), checkpoint['state_dict']
        backbone, name = fingerprint(state), settings['model'].get('backbone', {}).get('name')
        own = {k: v.contiguous() for k, v in state.items() if not k.startswith(PREFIX)}
        if backbone not in BACKBONES:
            if name not in BACKBONES.values():
                raise InputError(f'its backbone must be one of {list(BACKBONES.values())}')
            backbone = next(key for key, known in BACKBONES.items() if known == name)
            start = fetch_backbone(backbone)
            own |= {
                key: state[key].half()
                for key in state
                if key in start and not torch.equal(state[key], start[key])
            }
    settings.update(borrowed=backbone, views='auto')
    packed = dict(
        meta=dict(dataset_meta=meta['dataset_meta'], mmcrrs=settings),
        state_dict=own,
    )
    with atomic_path(out) as partial, open(partial, 'wb') as file:
        torch.save(packed, file)
