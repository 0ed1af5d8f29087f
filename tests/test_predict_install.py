"""The install with the extra `predict`, in an environment of its own that `.ci/run` makes."""

import json
import os
import subprocess
from importlib.metadata import distributions
from pathlib import Path

import av
import cv2
import pytest
import support
from lively import assert_same_detections, lively_model, saved_detections
from walkers import body, coco, labelme, rows

ENVIRONMENT = os.environ.get('MMCRRS_PREDICT_ENV', '')
pytestmark = [
    pytest.mark.modern,
    pytest.mark.skipif(
        not ENVIRONMENT, reason='needs MMCRRS_PREDICT_ENV, a folder that .ci/run makes'
    ),
]


@pytest.fixture
def run(tmp_path):
    """Runs one of that environment's programs, away from the checkout."""

    def start(program, *arguments, status=0):
        command = [Path(ENVIRONMENT, 'bin', program).absolute(), *map(str, arguments)]
        variables = {name: value for name, value in os.environ.items() if name != 'PYTHONPATH'}
        done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
        assert done.returncode == status, done.stderr[-3000:]
        return done.stdout + done.stderr

    return start


@pytest.fixture(scope='module')
def models(scenes, tmp_path_factory):
    """A checkpoint, and its ONNX file."""
    files = lively_model(scenes)[1], tmp_path_factory.mktemp('exported') / 'model.onnx'
    support.tool('export_onnx').main(list(map(str, files)))
    return files


@pytest.fixture
def compare(run, models, tmp_path):
    """Predicts with torch here and without it there, and gives the folder of the second run."""

    def predict(*arguments):
        arguments = [*map(str, arguments), '--precision', 'float32', '--out-dir']
        support.tool('predict').main([str(models[0]), *arguments, str(tmp_path / 'torch')])
        run('mmcrrs', 'predict', models[1], *arguments, 'onnx')
        ours, theirs = (
            saved_detections(tmp_path / name / 'predictions.json') for name in ('onnx', 'torch')
        )
        assert list(ours) == list(theirs) != []
        for name in ours:
            assert_same_detections(ours[name], theirs[name])
        return tmp_path / 'onnx'

    return predict


def test_its_packages_take_under_a_gigabyte():
    folder = next(Path(ENVIRONMENT).glob('lib/python*/site-packages'))
    packages = distributions(path=[str(folder)])
    own = [package for package in packages if package.name not in ('pip', 'pytest', 'hypothesis')]
    assert 1e8 < sum(file.locate().stat().st_size for part in own for file in part.files) < 1e9


def test_its_import_loads_no_slow_library_and_no_libgl(run):
    code = 'import mmcrrs, cv2, sys; print(*sys.modules, open("/proc/self/maps").read())'
    loaded = run('python', '-c', code)
    assert {'numba', 'scipy.linalg', 'matplotlib', 'onnxruntime'}.isdisjoint(loaded.split())
    assert 'cv2.abi3.so' in loaded and 'libGL' not in loaded


def test_a_calibrated_image_gives_torchs_polygons_with_metres_and_a_map(compare, scenes):
    image = min(scenes.glob('rgb_images/*_FV.png'))
    (calibration,) = scenes.glob(f'calibration*/**/{image.stem}.json')
    out = compare(image, '--views', 'upright', '--calibration', calibration, '--from-above')
    assert '"contact"' in (out / 'predictions.json').read_text()
    assert cv2.imread(str(out / 'pictures' / image.name)).shape[1] > 160


def test_a_video_gives_torchs_polygons_and_a_video(compare, scenes, tmp_path):
    with av.open(tmp_path / 'clip.mp4', 'w') as file:
        stream = file.add_stream('libx264', 5, width=160, height=120)
        for path in sorted(scenes.glob('rgb_images/*'))[:3]:
            file.mux(
                stream.encode(av.VideoFrame.from_ndarray(cv2.imread(str(path))[:120], 'bgr24'))
            )
        file.mux(stream.encode())
    with av.open(compare(tmp_path / 'clip.mp4') / 'predictions.mp4') as file:
        assert len(list(file.decode(video=0))) == 3


def test_a_saved_file_is_tracked_and_counted(run, tmp_path):
    frames = [[body(200, 150 + 5 * step)] for step in range(20)]
    (tmp_path / 'in.json').write_text(json.dumps(coco(frames)))
    labelme(tmp_path / 'door.json', ('door', 'line', [[100, 200], [300, 200]]))
    run('mmcrrs', 'track', 'in.json', '--regions', 'door.json', '--out-dir', 'out')
    assert [row['event'] for row in rows(tmp_path / 'out/events.csv')] == ['down']


def test_what_needs_torch_says_how_to_get_it(run, models, scenes):
    image = min(scenes.glob('rgb_images/*'))
    for arguments in (('train', 'demo.py'), ('predict', models[0], image, '--out-dir', 'out')):
        output = run('mmcrrs', *arguments, status=1)
        assert output.startswith('error: ') and '[lite]' in output
