"""Segment Anything, from `transformers`."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

from ..errors import InputError
from ..weights.hub_files import unavailable


def _transformers() -> Any:
    return find_spec('transformers') and import_module('transformers')


def pretrained_sam(name: str) -> Any:
    """SAM 2 or 2.1, for single images."""
    if not hasattr(library := _transformers(), 'Sam2Model'):
        raise InputError(
            'SAM 2.1 needs transformers 4.56 or later, and that needs torch 2.2 or later: '
            "`pip install 'transformers>=4.56'`. Beside an older torch, make the outlines in a "
            'second environment, such as the one that `make install` builds.'
        )
    logging = library.logging
    had_bars, verbosity = logging.is_progress_bar_enabled(), logging.get_verbosity()
    logging.disable_progress_bar()
    logging.set_verbosity_error()  # It would list each weight that serves videos.
    try:
        kind = library.AutoConfig.from_pretrained(name, trust_remote_code=False).model_type
        loaded = kind in ('sam2', 'sam2_video') and library.Sam2Model.from_pretrained(
            name, use_safetensors=True, output_loading_info=True
        )
    except (OSError, ValueError) as error:
        raise unavailable(name, ', and set --model to that folder', error) from error
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()
    if not loaded or loaded[1]['missing_keys']:
        raise InputError(f'{name} is not a whole SAM 2 or SAM 2.1 model')
    return loaded[0]
