"""The models that ship with the package. Their files leave out what is frozen of the backbone."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from ..errors import InputError
from .hub_files import WEIGHTS, hub_file

SHIPPED = {'street': Path(__file__).with_name('street.pth')}
# By their `fingerprint`, the only backbones that a file can have fetched.
BACKBONES = {
    'a04fa8052689627e1e30753462658dca6a6f35ab12d1f5695187b0f5c919f01d': 'facebook/dinov2-small'
}
PREFIX = 'backbone.model.'


def resolve(source: str | Path) -> Path:
    """The file of a shipped model's name, unless a file has that name. Any other path stays."""
    path = Path(source).expanduser()
    return SHIPPED[str(source)] if str(source) in SHIPPED and not path.is_file() else path


def is_shipped(source: str | Path) -> bool:
    """Whether a name or a path stands for a shipped model."""
    return resolve(source).resolve() in [path.resolve() for path in SHIPPED.values()]


def fingerprint(state: Mapping[str, Tensor]) -> str:
    """The SHA-256 of the names and values of the backbone in a detector's weights."""
    digest = hashlib.sha256()
    for name in sorted(name for name in state if name.startswith(PREFIX)):
        digest.update(name.encode())
        digest.update(state[name].detach().to('cpu', torch.float32).contiguous().numpy().data)
    return digest.hexdigest()


def borrowed(checkpoint: Mapping[str, Any]) -> str | None:
    """The fingerprint of the backbone that a checkpoint leaves out, if it does."""
    wanted = checkpoint.get('meta', {}).get('mmcrrs', {}).get('borrowed')
    if wanted is not None and str(wanted) not in BACKBONES:
        raise InputError('it leaves out a backbone that this release does not know')
    return wanted


def complete(checkpoint: dict[str, Any], backbone: Mapping[str, Tensor]) -> None:
    """Give a checkpoint what it leaves out of this backbone. Its own blocks come in float16."""
    state = checkpoint.setdefault('state_dict', {})
    for name, tensor in backbone.items():
        if name.startswith(PREFIX):
            state[name] = state[name].float() if isinstance(state.get(name), Tensor) else tensor


def fetch_backbone(wanted: str) -> dict[str, Tensor]:
    """The weights with this fingerprint, named as in a detector."""
    name = BACKBONES[wanted]
    path = hub_file(name, WEIGHTS, f' {name}, below the current one')
    try:
        state = {PREFIX + k: v for k, v in safetensors.torch.load_file(path).items()}
    except safetensors.SafetensorError:
        state = {}
    if fingerprint(state) != wanted:
        raise InputError(
            f'{path} is damaged, or is not the {name} that it was trained on. Delete '
            f'{path.resolve()} to download it again.'
        )
    return state
