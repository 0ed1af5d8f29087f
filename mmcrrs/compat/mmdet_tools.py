"""Running the scripts that come with MMDetection, such as `browse_dataset.py`, on our configs."""

import multiprocessing
import os
import runpy
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any

import mmdet.datasets
import mmengine
from mmdet.registry import DATASETS

from ..errors import InputError
from .flops import counting_refiners
from .patching import swapped

TOOL_DIR = Path(mmdet.__path__[0], '.mim', 'tools')
_PAIRING = ('analyze_results', 'confusion_matrix')


def _loading_pipeline(pipeline: Sequence[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    """The stock function knows loading steps by their class, and so none of ours."""
    return [pipeline[0], dict(type='LoadAnnotations', with_bbox=True)]


@contextmanager
def _only_images_of(results: str) -> Iterator[None]:
    """Build datasets with just the images of a results file, in its order.

    The scripts pair the two by position, and a test leaves out images that were trained on.
    """
    paths, stock = [result['img_path'] for result in mmengine.load(results)], DATASETS.build

    def build(*args: Any, **kwargs: Any) -> Any:
        dataset = stock(*args, **kwargs)
        known = [dataset.get_data_info(index)['img_path'] for index in range(len(dataset))]
        places = {os.path.realpath(path): index for index, path in enumerate(known)}
        indices = [places.get(os.path.realpath(path)) for path in paths]
        if None in indices:
            stranger = paths[indices.index(None)]
            raise InputError(f"{results}: its image {stranger} is not in the config's test set")
        return dataset if indices == list(range(len(dataset))) else dataset.get_subset(indices)

    with swapped(DATASETS, 'build', build):
        yield


def run_mmdet_tool(name: str, arguments: Sequence[str]) -> None:
    """Run a script of MMDetection's `analysis_tools` or `misc`, given by its name."""
    scripts = {p.stem: p for d in ('misc', 'analysis_tools') for p in (TOOL_DIR / d).glob('*.py')}
    if (script := scripts.get(name.removesuffix('.py'))) is None:
        raise InputError(f'MMDetection has no tool {name!r}. It has {", ".join(sorted(scripts))}.')
    results = [text for text in arguments if text.endswith(('.pkl', '.pickle'))]
    with (
        _only_images_of(results[0]) if results and script.stem in _PAIRING else nullcontext(),
        counting_refiners() if script.stem == 'get_flops' else nullcontext(),
        # Where processes are not forked, a pool's would import MMDetection without mmcrrs.
        swapped(multiprocessing, 'Pool', ThreadPool) if script.stem in _PAIRING else nullcontext(),
        swapped(sys, 'argv', [str(script), *arguments]),
        swapped(mmdet.datasets, 'get_loading_pipeline', _loading_pipeline),
    ):
        try:
            runpy.run_path(str(script), run_name='__main__')
        except ModuleNotFoundError as error:
            raise InputError(f'{script.name} needs the module {error.name}: install it') from error
