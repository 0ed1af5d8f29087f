"""Contests with Ultralytics, which runs in an environment of its own. It is only ever timed."""

import itertools
import os
import subprocess
import tempfile
import weakref
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import shapely

from mmcrrs.data_tools.synthetic import write_dataset
from mmcrrs.datasets.records import read_instances
from mmcrrs.datasets.wrappers import records
from mmcrrs.errors import InputError
from mmcrrs.inference.model import load_model
from mmcrrs.inference.predictor import Predictor

from . import clips
from .commands import ONE_THREAD, run_command, tool
from .data import scene, training_set
from .frames import plus_frame
from .timing import Contest, Job

VARIABLE = 'ULTRALYTICS_PYTHON'
# More than either side keeps for mixing, so that a sample with no cache must decode a file.
IMAGES = 400
SAMPLES = 50


def _python(scratch: Path) -> Path:
    """Also keeps it off the network, and away from the user's own settings."""
    if not (python := Path(os.environ.get(VARIABLE, ''))).is_file():
        raise InputError(f'set {VARIABLE} to the python of an environment that has Ultralytics')
    os.environ.update(YOLO_OFFLINE='1', YOLO_CONFIG_DIR=str(scratch))
    return python.absolute()


def _end(process: subprocess.Popen[bytes]) -> None:
    process.communicate()


def _remote(scratch: Path, *arguments: object) -> Job:
    """A job of `peer_process.py`."""
    script = Path(__file__).with_name('peer_process.py')
    command = list(map(str, [_python(scratch), script, *arguments]))
    with tempfile.NamedTemporaryFile(dir=scratch, delete=False) as log:
        pipes: Any = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, bufsize=0)
        process: Any = subprocess.Popen(command, env=dict(os.environ, **ONE_THREAD), **pipes)

    def job() -> None:
        process.stdin.write(b'\n')
        if not process.stdout.readline():
            raise InputError(f'Ultralytics failed:\n{Path(log.name).read_text()[-2000:]}')

    weakref.finalize(job, _end, process)
    return job


def write_yolo(dataset: Any, folder: Path) -> Path:
    """The same images and objects in YOLO's layout. Returns the folder of images."""
    for name in ('images', 'labels'):
        (folder / name).mkdir(parents=True)
    for record in records(dataset):
        image, size, lines = Path(record['img_path']), (record['width'], record['height']), []
        for outline, label, ignored in zip(*read_instances(record['instances']), strict=True):
            ring = shapely.get_coordinates(shapely.get_parts(outline)[0].exterior)[:-1] / size
            lines += [] if ignored else [' '.join(map(str, [label, *ring.ravel().tolist()]))]
        os.link(image, folder / 'images' / image.name)
        (folder / 'labels' / f'{image.stem}.txt').write_text('\n'.join(lines))
    return folder / 'images'


def samples_contest(scratch: Path, warm: bool, peer_cache: str = '') -> Contest:
    """The plus config's training samples, after its first epoch or with no room for a cache."""
    if not (root := scratch / 'scenes').exists():
        write_dataset(root, images=IMAGES)
    with mock.patch.dict(os.environ, {} if warm else {'MMCRRS_CACHE_GB': '0'}):
        dataset = training_set('yolox_s_crrs_plus.py', root)
    images = write_yolo(dataset, Path(tempfile.mkdtemp(dir=scratch)))
    indices = itertools.cycle(range(len(dataset)))

    def ours() -> None:
        for index in itertools.islice(indices, SAMPLES):
            dataset[index]

    contest = Contest(ours, _remote(scratch, 'samples', images, SAMPLES, peer_cache), SAMPLES, 15)
    for _ in range(IMAGES // SAMPLES):
        contest.ours(), contest.peer()
    return contest


def frame_contest(scratch: Path, precision: str) -> Contest:
    """A decoded frame to its shapes."""
    return Contest(plus_frame(scratch, precision), _remote(scratch, 'frame', scene(scratch)), 1, 30)


def _exported(scratch: Path, shape: Sequence[int], count: int = 1) -> Job:
    """YOLO26s-seg in OpenVINO, so many times, on an input of this height and width."""
    return _remote(scratch, 'exported', tempfile.mkdtemp(dir=scratch), *shape[:2], count)


def openvino_contest(scratch: Path) -> Contest:
    """As `frame_contest`, against the bare exported network."""
    return Contest(plus_frame(scratch, 'auto'), _exported(scratch, (512, 640)), 1, 30)


def street_contest(scratch: Path, reuse: bool, video: Path | None = None) -> Contest:
    """`street` on a clip's whole frames, against the bare exported network at the same size."""
    predictor = Predictor(load_model('street', 'cpu'), views='whole', reuse=reuse)
    count, rounds = (20, 15) if reuse else (1, 9)
    clip = clips.read(video) if video else clips.synthetic(scratch)
    frames = deque(itertools.islice(clip, count * (rounds + 1)))
    if len(frames) < count * 2:
        raise InputError(f'{video}: it takes at least {count * 2} frames')
    peer = _exported(scratch, predictor.model.settings.frame(frames[0][0])[0].shape, count)

    def ours() -> None:
        for _ in range(count):
            predictor(*frames.popleft())

    return Contest(ours, peer, count, len(frames) // count - 1)


def start_contest(scratch: Path, views: str) -> Contest:
    """Each tool's command for one frame, from its start to its exit."""
    image = scene(scratch)
    ours = tool('predict', 'street', image, '--out-dir', 'out', '--overwrite', '--device', 'cpu')
    ours += ['--views', views]
    settings = ['model=yolo26s-seg.yaml', f'source={image}', f'project={scratch}', 'device=cpu']
    theirs = [_python(scratch).with_name('yolo'), 'segment', 'predict', *settings]
    return Contest(lambda: run_command(ours, scratch), lambda: run_command(theirs, scratch), 1, 5)
