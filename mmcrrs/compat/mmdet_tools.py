"""Running the scripts that come with MMDetection, such as `browse_dataset.py`, on our configs."""

import runpy
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import mmdet

from ..errors import InputError

TOOL_DIR = Path(mmdet.__path__[0], '.mim', 'tools')


def _loading_pipeline(pipeline: Sequence[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    """The stock function knows loading steps by their class, and so none of ours."""
    return [pipeline[0], dict(type='LoadAnnotations', with_bbox=True)]


def run_mmdet_tool(name: str, arguments: Sequence[str]) -> None:
    """Run a script of MMDetection's `analysis_tools` or `misc`, given by its name."""
    scripts = {p.stem: p for d in ('misc', 'analysis_tools') for p in (TOOL_DIR / d).glob('*.py')}
    if (script := scripts.get(name.removesuffix('.py'))) is None:
        raise InputError(f'MMDetection has no tool {name!r}. It has {", ".join(sorted(scripts))}.')
    with (
        mock.patch.object(sys, 'argv', [str(script), *arguments]),
        mock.patch('mmdet.datasets.get_loading_pipeline', _loading_pipeline),
    ):
        try:
            runpy.run_path(str(script), run_name='__main__')
        except ModuleNotFoundError as error:
            raise InputError(f'{script.name} needs the module {error.name}: install it') from error
