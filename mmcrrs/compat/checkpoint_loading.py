"""One restricted checkpoint loader, which also replaces MMEngine's for files and URLs.

MMEngine's loader fails on MMEngine's own checkpoints from torch 2.6 on, and before that it runs
whatever code a checkpoint holds.
"""

import hashlib
import io
import pickle
import zipfile
from pathlib import Path
from typing import Any

import torch
from mmengine.runner import CheckpointLoader
from msgspec import field

from .. import weights
from ..errors import InputError, Layout, naming, require_layout
from ..weights.hub_files import WEIGHTS, hub_file
from . import restricted_pickle

HUB_PREFIX = 'hf://'
URL_PREFIXES = ('http://', 'https://')


class _Meta(Layout):
    mmcrrs: dict[str, Any] = {}
    dataset_meta: dict[str, Any] = {}
    epoch: int = 0
    iter: int = 0


class _Log(Layout):
    log_scalars: dict[str, Any] = {}
    runtime_info: dict[str, Any] = {}


class _Checkpoint(Layout):
    meta: _Meta = field(default_factory=_Meta)
    message_hub: _Log = field(default_factory=_Log)
    state_dict: dict[str, Any] = {}


def _unpickle(data: io.BytesIO, map_location: Any) -> Any:
    # torch hands a TorchScript archive to `torch.jit.load`, past any unpickler.
    if zipfile.is_zipfile(data) and any(
        name.lower().endswith('constants.pkl') for name in zipfile.ZipFile(data).namelist()
    ):
        raise InputError('it is a TorchScript program, not a checkpoint')
    data.seek(0)
    try:
        # Given a buffer and not a path, torch also skips its tar format, which extracts files.
        return torch.load(data, map_location, pickle_module=restricted_pickle)
    except (pickle.UnpicklingError, RuntimeError, EOFError, ValueError) as error:
        raise InputError(f'cannot be loaded as a checkpoint: {error}') from error


def _load_safetensors(path: Path) -> dict[str, Any]:
    import safetensors.torch  # Not at the top: an install with --no-deps may lack it.

    try:
        return safetensors.torch.load_file(path)
    except safetensors.SafetensorError as error:
        raise InputError(f'cannot be loaded as a checkpoint: {error}') from error


def read_file(filename: str | Path, map_location: Any = 'cpu') -> dict[str, Any]:
    """A `.pth` or `.safetensors` file, or a shipped model's, as tensors and plain data."""
    path = weights.resolve(filename)
    with naming(path):
        if path.suffix.lower() == '.safetensors':
            return _load_safetensors(path)
        checkpoint = _unpickle(io.BytesIO(path.read_bytes()), map_location or 'cpu')
        if not isinstance(checkpoint, dict):
            raise InputError(f'expected a checkpoint, got a {type(checkpoint).__name__}')
        require_layout(checkpoint, _Checkpoint)
        checkpoint.get('meta', {}).pop('config', None)  # `Runner.resume` would execute this text.
        checkpoint.get('message_hub', {}).get('log_scalars', {}).clear()
    return checkpoint


def load_from_file(filename: str | Path, map_location: Any = 'cpu') -> dict[str, Any]:
    """As `read_file`, with the backbone that a shipped model leaves out."""
    checkpoint = read_file(filename, map_location)
    with naming(filename):
        if backbone := weights.borrowed(checkpoint):
            weights.complete(checkpoint, weights.fetch_backbone(backbone))
    return checkpoint


def load_from_url(filename: str, map_location: Any = 'cpu', **_: Any) -> dict[str, Any]:
    """A checkpoint from a URL, downloaded once into torch's cache."""
    digest = hashlib.sha256(filename.encode()).hexdigest()[:12]
    path = Path(torch.hub.get_dir(), 'checkpoints', f'{digest}-{filename.rsplit("/", 1)[-1]}')
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with naming(filename):
            torch.hub.download_url_to_file(filename, str(path))
    return load_from_file(path, map_location)


def load_from_hub(filename: str, map_location: Any = 'cpu') -> dict[str, Any]:
    """The `model.safetensors` of a Hugging Face repository, named as `hf://owner/name`."""
    name = filename.removeprefix(HUB_PREFIX)
    return load_from_file(hub_file(name, WEIGHTS, f' {name}, below the current one'), map_location)


def load_checkpoint(source: str | Path, map_location: Any = 'cpu') -> dict[str, Any]:
    """A checkpoint from a file, a URL or `hf://owner/name`. It cannot run code."""
    if str(source).startswith(URL_PREFIXES):
        return load_from_url(str(source), map_location)
    if str(source).startswith(HUB_PREFIX):
        return load_from_hub(str(source), map_location)
    return load_from_file(source, map_location)


def read_meta(source: str | Path) -> dict[str, Any]:
    """The `meta` of any checkpoint that MMEngine can load. A shipped one needs no download."""
    read = read_file if weights.is_shipped(source) else CheckpointLoader.load_checkpoint
    return read(str(source), 'cpu').get('meta') or {}


def register_loaders() -> None:
    """Route `load_from`, `Pretrained` and `init_detector` through the loaders above."""
    from mmengine.runner import checkpoint

    CheckpointLoader.register_scheme('', load_from_file, force=True)
    CheckpointLoader.register_scheme(URL_PREFIXES, load_from_url, force=True)
    CheckpointLoader.register_scheme(HUB_PREFIX, load_from_hub, force=True)
    # The `open-mmlab://` and `torchvision://` schemes call this function by name.
    checkpoint.load_from_http = load_from_url
