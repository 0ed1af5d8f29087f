"""Segment Anything, from `transformers`."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

from ..errors import InputError, naming
from ..files import read_json
from ..weights.hub_files import CONFIG, WEIGHTS, hub_file

_ADVICE = ', and set --model to that folder'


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
    refusal = InputError(f'{name} is not a whole SAM 2 or SAM 2.1 model')
    config = read_json(hub_file(name, CONFIG, _ADVICE))
    if not isinstance(config, dict) or config.get('model_type') not in ('sam2', 'sam2_video'):
        raise refusal
    # Given the name, `transformers` would ask the network even for a model that it has.
    folder, logging = hub_file(name, WEIGHTS, _ADVICE).parent, library.logging
    had_bars, verbosity = logging.is_progress_bar_enabled(), logging.get_verbosity()
    logging.disable_progress_bar()
    logging.set_verbosity_error()  # It would list each weight that serves videos.
    try:
        with naming(folder):
            loaded, report = library.Sam2Model.from_pretrained(
                folder, use_safetensors=True, output_loading_info=True
            )
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()
    if report['missing_keys']:
        raise refusal
    return loaded
