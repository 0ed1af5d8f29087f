"""Write a set of scenes to a folder, without ever touching data that is not the generator's."""

import json
import multiprocessing
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import cv2
from rich.progress import track

from ...errors import InputError, naming, require_choice, require_count
from .camera import HEADINGS, LENS
from .labels import annotation_record, calibration_record
from .painting import paint_scene
from .rigs import CEILING_CAMERAS, ceiling_scene, surround_scene
from .scene import EASY, HARD, Scene, compose_scene

MARKER = 'synthetic.json'
# The cameras that see each moment, and what composes an image.
RIGS = dict(surround=(tuple(HEADINGS), surround_scene), ceiling=(CEILING_CAMERAS, ceiling_scene))
MAX_IMAGES = 99_999
MIN_WIDTH, MAX_WIDTH = 64, 4096
MAX_WORKERS = 256
_DESCRIPTION = 'Synthetic street scenes rendered by mmcrrs. They are not WoodScape data.'
# Raise this when the scenes change, so that sets from an older generator are rendered again.
_VERSION = 1
# As WoodScape's archives unpack: each folder is doubled, and holds a stray file.
_DOWNLOADED = (
    'rgb_images/rgb_images/{}.png',
    'instance_annotations/instance_annotations/{}.json',
    'calibration_data/calibration/{}.json',
)
_STRAYS = (
    'rgb_images/readme.txt',
    'instance_annotations/class_info.json',
    'calibration_data/readme.txt',
)
_FILES = ('rgb_images/{}.png', 'instance_annotations/{}.json', 'calibration_data/{}.json')


def write_dataset(
    out: str | Path,
    images: int = 1200,
    width: int = 1280,
    seed: int = 0,
    workers: int | None = None,
    hard: bool = False,
    as_downloaded: bool = False,
    rig: str | None = None,
) -> bool:
    """Render `images` scenes into `out`. Return False if it already holds just that set.

    `out` must be new, empty, or an earlier set, whose scenes are then replaced. The files are the
    same for any number of `workers` (by default one a core, up to 8). `hard` gives more objects
    that are smaller, more hidden and paler. `as_downloaded` gives the layout in which WoodScape's
    archives unpack. With a `rig`, all its cameras see each scene, and share its number.
    """
    workers = min(os.cpu_count() or 1, 8) if workers is None else workers
    require_count('images', images, 1, MAX_IMAGES)
    require_count('width', width, MIN_WIDTH, MAX_WIDTH)
    require_count('seed', seed, 0, 2**63 - 1)
    require_count('workers', workers, 1, MAX_WORKERS)
    out = Path(out)
    marker: dict[str, Any] = {
        'description': _DESCRIPTION,
        'version': _VERSION,
        'images': images,
        'width': width,
        'seed': seed,
        'hard': hard,
    }
    if as_downloaded:
        marker['as_downloaded'] = True
    compose: Callable[[int], Scene] = partial(
        compose_scene, seed, difficulty=HARD if hard else EASY
    )
    if rig is not None:
        cameras, compose_view = RIGS[require_choice('rig', rig, tuple(RIGS))]
        if hard or images % len(cameras):
            raise InputError(f'this rig takes a multiple of {len(cameras)} images, and no --hard')
        marker['rig'], compose = rig, partial(compose_view, seed)
    earlier, names = _read_marker(out), _layout(marker)
    if earlier == {**marker, 'finished': True} and all(
        p.is_file() for p in _paths(out, marker, range(images))
    ):
        return False
    _clear(out, earlier, marker)
    _write_marker(out, {**marker, 'finished': False})
    for name in names:
        (out / name).parent.mkdir(parents=True, exist_ok=True)
    for name in _STRAYS if as_downloaded else ():
        _write_json(out / name, {'description': _DESCRIPTION})
    scenes = _run(partial(_write_scene, out, marker, compose), images, min(workers, images))
    # The first result comes before the progress bar starts its thread: forking after is unsafe.
    first = next(scenes)
    for _ in track(chain([first], scenes), 'Rendering synthetic scenes', total=images):
        pass
    _write_marker(out, {**marker, 'finished': True})
    return True


def _stem(index: int, rig: str) -> str:
    if rig in RIGS:
        moment, camera = divmod(index, len(RIGS[rig][0]))
        return f'{moment + 1:05d}_{RIGS[rig][0][camera]}'
    return f'{index + 1:05d}_{list(HEADINGS)[index % len(HEADINGS)]}'


def _layout(marker: dict[str, Any]) -> Sequence[str]:
    return _DOWNLOADED if marker.get('as_downloaded') else _FILES


def _paths(out: Path, marker: dict[str, Any], indices: Sequence[int]) -> Iterator[Path]:
    """The files of these images."""
    stems = (_stem(index, str(marker.get('rig'))) for index in indices)
    return (out / name.format(stem) for stem in stems for name in _layout(marker))


def _read_marker(out: Path) -> dict[str, Any] | None:
    """The settings of the set in `out`, or None if it is new or empty."""
    with naming(out):
        if not out.exists() or not any(out.iterdir()):
            return None
        if not (out / MARKER).is_file():
            raise InputError(f'the folder is not empty and has no {MARKER}; choose a new one')
    with naming(out / MARKER):
        marker = json.loads((out / MARKER).read_text(encoding='utf-8-sig'))
        if not isinstance(marker, dict) or marker.get('description') != _DESCRIPTION:
            raise InputError('this generator did not write the file; choose a new folder')
        require_count('images', marker.get('images', 0), 1, MAX_IMAGES)
    return marker


def _write_marker(out: Path, marker: dict[str, Any]) -> None:
    out.mkdir(parents=True, exist_ok=True)
    _write_json(out / MARKER, marker)


def _files(out: Path, marker: dict[str, Any]) -> list[Path]:
    strays = [out / name for name in _STRAYS if marker.get('as_downloaded')]
    return [*_paths(out, marker, range(marker['images'])), *strays]


def _clear(out: Path, earlier: dict[str, Any] | None, marker: dict[str, Any]) -> None:
    """Delete the files that the earlier marker accounts for, and no others."""
    own = set(_files(out, earlier)) if earlier else set()
    for path in _files(out, marker) if earlier else ():
        if path not in own and path.exists():
            raise InputError(f'{path}: this generator did not write the file; choose a new folder')
    for path in own:
        path.unlink(missing_ok=True)


def _run(job: Callable[[int], None], count: int, workers: int) -> Iterator[None]:
    """Call `job` with each number below `count`, yielding as they finish."""
    if workers == 1:
        yield from map(job, range(count))
        return
    # A forked worker need not import the package again. Only Linux forks safely.
    context = multiprocessing.get_context('fork' if sys.platform == 'linux' else 'spawn')
    threads = cv2.getNumThreads()
    cv2.setNumThreads(0)  # OpenCV's thread pool does not survive a fork.
    pool = ProcessPoolExecutor(workers, context)
    try:
        yield from pool.map(job, range(count), chunksize=4)
    finally:
        pool.shutdown(cancel_futures=True)
        cv2.setNumThreads(threads)


def _write_scene(
    out: Path, marker: dict[str, Any], compose: Callable[[int], Scene], index: int
) -> None:
    width, scene = marker['width'], compose(index)
    height = round(width * LENS.height / LENS.width)
    image, annotation, calibration = _paths(out, marker, [index])
    # `cv2.imwrite` would hide a full disk behind its return value.
    image.write_bytes(cv2.imencode('.png', paint_scene(scene, width, height))[1].tobytes())
    _write_json(annotation, {annotation.name: annotation_record(scene, width, height)})
    _write_json(calibration, calibration_record(scene.camera, width, height))


def _write_json(path: Path, value: dict[str, Any]) -> None:
    path.write_text(json.dumps(value) + '\n', encoding='utf-8')
