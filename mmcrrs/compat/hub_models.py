"""Pretrained models from `transformers`, alike in its versions 4 and 5."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..errors import InputError, require_choice, require_count

MODEL_TYPES = ('dinov2', 'dinov2_with_registers')
# All that such a model's layers depend on. Other keys of its config can name code to fetch and run.
_SHAPE_KEYS = (
    'hidden_size',
    'num_hidden_layers',
    'num_attention_heads',
    'mlp_ratio',
    'use_swiglu_ffn',
    'qkv_bias',
    'layer_norm_eps',
    'image_size',
    'patch_size',
    'num_register_tokens',
)
# Memory is taken for these before a stranger's settings can be compared with their weights.
_LIMITS = dict(patch_size=(8, 32), image_size=(32, 1024), hidden_size=(1, 4096))
_ATTENTION = 'mmcrrs'


def _transformers() -> Any:
    try:
        import transformers
    except ImportError as error:
        wanted = 'transformers' if torch.__version__ >= '2.6' else "'transformers<4.56'"
        raise InputError(f'this backbone needs transformers: `pip install {wanted}`') from error
    transformers.AttentionInterface.register(_ATTENTION, _attend)
    return transformers


def _attend(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, *_: Any, **__: Any
) -> tuple[Tensor, None]:
    """Attention over (B, heads, tokens, C).

    In bfloat16 on a CPU, plain products of one head at a time take half the fused kernel's time.
    """
    if query.device.type != 'cpu' or query.dtype != torch.bfloat16:
        out = functional.scaled_dot_product_attention(query, key, value)
        return out.transpose(1, 2).contiguous(), None
    query = query * query.shape[-1] ** -0.5
    images = [
        torch.stack([(q @ k.T).softmax(-1) @ v for q, k, v in zip(*image, strict=True)], 1)
        for image in zip(query, key, value, strict=True)
    ]
    return torch.stack(images), None


@contextmanager
def _fetching(
    name: str, kind: str = 'backbone', option: str = 'model.backbone.name'
) -> Iterator[Any]:
    """Give `transformers` without its progress bars, and say what to do about a missing model."""
    library = _transformers()
    had_bars = library.logging.is_progress_bar_enabled()
    library.logging.disable_progress_bar()
    try:
        yield library
    except (OSError, ValueError) as error:
        raise InputError(
            f'the {kind} {name} cannot be loaded. Without a network, copy its config.json and '
            f'model.safetensors from huggingface.co into a folder, and set {option} to '
            f'that folder. The cause: {str(error).splitlines()[0]}'
        ) from error
    finally:
        if had_bars:
            library.logging.enable_progress_bar()


def read_architecture(name: str) -> dict[str, Any]:
    """The shape of a model on the hub or in a folder, as plain numbers and its `model_type`."""
    with _fetching(name) as library:
        config = library.AutoConfig.from_pretrained(name, trust_remote_code=False)
    require_choice(f'the model_type of {name}', config.model_type, MODEL_TYPES)
    shape = {key: getattr(config, key) for key in _SHAPE_KEYS if hasattr(config, key)}
    return dict(shape, model_type=config.model_type)


def _config(library: Any, architecture: Mapping[str, Any], blocks: list[int]) -> Any:
    shape = dict(architecture)
    kind = require_choice('model_type', shape.pop('model_type', None), MODEL_TYPES)
    if odd := [
        k for k, v in shape.items() if k not in _SHAPE_KEYS or not isinstance(v, int | float)
    ]:
        raise InputError(f"a backbone's architecture cannot hold this {odd[0]}")
    for key, (least, most) in _LIMITS.items():
        require_count(key, shape.get(key, least), least, most)
    if not 1 <= blocks[0] <= blocks[-1] <= shape.get('num_hidden_layers', 0):
        raise InputError(f'out_blocks must be from 1 to the number of blocks, got {blocks}')
    shape.update(num_hidden_layers=blocks[-1], out_indices=blocks, attn_implementation=_ATTENTION)
    return library.AutoConfig.for_model(kind, **shape)


def build_model(architecture: Mapping[str, Any], blocks: list[int]) -> Any:
    """An untrained backbone that gives these blocks' outputs, and has no block after the last."""
    library = _transformers()
    return library.AutoBackbone.from_config(_config(library, architecture, blocks))


def pretrained_weights(name: str) -> dict[str, Tensor]:
    """A model's weights, by this version's names. Only safetensors are read, and never a pickle."""
    with _fetching(name) as library:
        return library.AutoModel.from_pretrained(
            name, use_safetensors=True, trust_remote_code=False
        ).state_dict()


def pretrained_sam(name: str) -> Any:
    """SAM 2 or 2.1, for single images."""
    if find_spec('transformers') is None or not hasattr(_transformers(), 'Sam2Model'):
        raise InputError(
            'SAM 2.1 needs transformers 4.56 or later, and that needs torch 2.2 or later: '
            "`pip install 'transformers>=4.56'`. Beside an older torch, make the outlines in a "
            'second environment, such as the one that `make install` builds.'
        )
    with _fetching(name, 'model', '--model') as library:
        verbosity = library.logging.get_verbosity()
        library.logging.set_verbosity_error()  # It would list each weight that serves videos.
        try:
            kind = library.AutoConfig.from_pretrained(name, trust_remote_code=False).model_type
            loaded = kind in ('sam2', 'sam2_video') and library.Sam2Model.from_pretrained(
                name, use_safetensors=True, output_loading_info=True
            )
        finally:
            library.logging.set_verbosity(verbosity)
    if not loaded or loaded[1]['missing_keys']:
        raise InputError(f'{name} is not a whole SAM 2 or SAM 2.1 model')
    return loaded[0]


def hub_names(model: nn.Module) -> dict[str, str]:
    """For each weight whose name version 5 has changed, its name in the hub's files."""
    if int(_transformers().__version__.split('.')[0]) < 5:
        return {}
    from transformers.core_model_loading import revert_weight_conversion

    names = list(model.state_dict())
    marked = {name: torch.tensor(number, device='cpu') for number, name in enumerate(names)}
    reverted = revert_weight_conversion(model, marked)  # type: ignore[arg-type]
    return {names[number]: name for name, number in reverted.items() if names[number] != name}
