"""Putting a config that builds on the paper's onto another base: `--base`."""

import tempfile
from collections.abc import Callable
from pathlib import Path

from mmengine import Config

from .loading import find_config, load_config
from .reading import replacing_base
from .writing import write_config

# Known by name, since a checkout's copy and an installed one are different files.
PAPER_NAME = 'yolox_s_crrs.py'


def load_on_base(path: Path, base: str | Path, load: Callable[[Path], Config]) -> Config | None:
    """`load` a config with `base` in the place of the paper's. None if it does not inherit that.

    Running the file's own lines, unlike subtracting the paper's config from it, also carries over
    a value that happens to equal the paper's, such as Table III's T = 20.
    """
    if path.name == PAPER_NAME or path.samefile(find_config(base)):
        return load(find_config(base))
    settings = load_config(base).to_dict()
    if not settings.get('default_hooks', {}).get('dwa', True):
        del settings['default_hooks']['dwa']  # MMEngine would refuse to merge a dict into None.
    with tempfile.TemporaryDirectory() as folder:
        write_config(Path(folder, 'base.py'), settings)
        with replacing_base(PAPER_NAME, Path(folder, 'base.py')) as children:
            cfg = load(path)
    return cfg if children else None
