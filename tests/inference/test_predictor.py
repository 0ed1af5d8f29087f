"""`Predictor` and `Detections`, with a network that is never wrong."""

import dataclasses
import re
import sys
import types
from pathlib import Path

import blobs
import cv2
import numpy as np
import pytest
import shapely

from mmcrrs import Detections, Predictor
from mmcrrs.apis import InputError, Pose
from mmcrrs.cameras.lens import WOODSCAPE_FRONT
from mmcrrs.inference.model import Model
from mmcrrs.inference.settings import Settings
from mmcrrs.inference.video import VideoWriter

DISCS = [(shapely.Point(30 + 50 * label, 80).buffer(10 + 3 * label), label) for label in range(3)]
IMAGE = blobs.paint((160, 121), DISCS)
CAMERA = dict(calibration=WOODSCAPE_FRONT.resized(160, 121), pose=Pose.stated((20, 0, 1.5)))


def test_detections_are_indexed_like_an_array():
    found = Predictor(blobs.model())(IMAGE).detections
    assert found.names.tolist() == blobs.CLASSES
    for index in (1, -2, np.int64(1), slice(1, 2), [1], found.names == 'car'):
        assert found[index].names.tolist() == ['car']
        assert found[index].bboxes[0] == pytest.approx(DISCS[1][0].bounds, abs=1)
    assert [one.labels.tolist() for one in found] == [[0], [1], [2]]
    none = found[found.scores > 1]
    assert none.bboxes.shape == (0, 4) and not len(none.names) and not none
    with pytest.raises(InputError, match='3 polygons, but 2 scores'):
        Detections(found.polygons, found.scores[:2], found.labels)


def test_the_result_converts_to_supervision(monkeypatch):
    monkeypatch.setitem(sys.modules, 'supervision', types.SimpleNamespace(Detections=dict))
    result = Predictor(blobs.model())(IMAGE)
    converted = result.to_supervision()
    assert converted['data']['class_name'].tolist() == blobs.CLASSES
    for label, mask in zip(converted['class_id'], converted['mask'], strict=True):
        painted = IMAGE[..., label] == 255
        assert (mask & painted).sum() / (mask | painted).sum() > 0.9
    assert result.to_supervision(masks=False)['mask'] is None
    monkeypatch.setitem(sys.modules, 'supervision', None)
    with pytest.raises(InputError, match='pip install supervision'):
        result.to_supervision()


def test_classes_are_picked_by_name():
    for names in (['Traffic_Light'], 'traffic light'):
        assert Predictor(blobs.model(), classes=names)(IMAGE).detections.labels.tolist() == [2]
    assert blobs.inferencer()(IMAGE, classes=['car'])['predictions'][0]['names'] == ['car']
    with pytest.raises(InputError, match=r"no class 'cat': it knows \['person'"):
        Predictor(blobs.model(), classes=['cat'])


def test_a_loops_own_arrays_keep_their_times_and_pass_the_stages():
    def first_only(result):
        return dataclasses.replace(result, detections=result.detections[:1])

    timed = [(IMAGE, time) for time in (0, 0.4, np.float32(2))]
    predictor = Predictor(blobs.model(), stages=[first_only])
    for results in (
        predictor.stream(iter(timed)),
        predictor.stream(timed),
        (predictor(*t) for t in timed),
    ):
        seen = [(r.frame.index, r.frame.time, len(r.detections)) for r in results]
        assert seen == [(0, 0, 1), (1, 0.4, 1), (2, 2, 1)]
    assert [own['time'] for own in blobs.inferencer()(iter(timed))] == [0, 0.4, 2]
    with pytest.raises(InputError, match='number of seconds'):
        predictor(IMAGE, float('nan'))


def test_a_photo_is_known_by_its_content_too(tmp_path):
    (tmp_path / 'snapshot.cgi').write_bytes(cv2.imencode('.jpg', IMAGE)[1].tobytes())
    (result,) = Predictor(blobs.model()).stream(tmp_path / 'snapshot.cgi')
    assert result.frame.time is None and len(result.detections) == 3


@pytest.mark.parametrize(
    'typed',
    ['me:SECRET@cam/1', 'rtsp:/me:SECRET@cam', "'rtsp://cam/SECRET'", Path('http://a?SECRET')],
)
def test_a_mistyped_url_is_not_shown(typed):
    for call in (lambda: next(Predictor(blobs.model()).stream(typed)), lambda: Predictor(typed)):
        with pytest.raises(InputError, match='may hold a password') as caught:
            call()
        assert 'SECRET' not in str(caught.value)


def test_a_stage_that_forgets_its_result_is_named():
    with pytest.raises(InputError, match=r'print.* must return a Result'):
        Predictor(blobs.model(), stages=[print])(IMAGE)


def standing(classes, stated=None, **options):
    settings = dataclasses.replace(blobs.SETTINGS, classes=classes, standing=stated)
    settings = Settings.from_metadata(settings.to_metadata())
    predictor = Predictor(Model(blobs.BlobNetwork(), settings), views='whole', **CAMERA, **options)
    found = predictor(IMAGE).detections
    assert len(found) == 3
    return sorted(found.names[np.isfinite(found.contacts[:, 0])])


def test_only_a_class_that_is_stated_to_stand_gets_a_contact(caplog):
    assert standing(blobs.CLASSES) == ['car', 'person'] and not caplog.text
    for hanging in ('TrafficSign', 'stopsign', 'Ampel', 'ceiling lamp'):
        assert standing(['Person', hanging, 'traffic light']) == ['Person']
        assert f"['{hanging}'] get no contacts" in caplog.text
    own = ['Stapler', 'Ampel', 'work light']
    assert standing(own, ['Stapler', 'work light']) == ['Stapler', 'work light']
    assert standing(own, ['Stapler'], standing=['work_light']) == ['work light']
    meta = dict(dataset_meta=dict(classes=own, standing=['Stapler']))
    meta['mmcrrs'] = dict(model={}, pipeline=[dict(type='PackDetInputs')])
    assert Settings.from_meta(meta).standing == ['Stapler']


@pytest.mark.parametrize('opening', [((400, 400), 120, (200, 200)), ((200, 200), 98, (100, 100))])
def test_a_video_gives_up_a_circle_that_a_later_frame_outgrows(opening):
    """It opens with a round logo, or at a smaller size."""
    discs = [(shapely.Point(x, 200).buffer(16), 0) for x in (40, 120, 200, 280, 360)]
    predictor = Predictor(blobs.model(), views='tiles')
    assert predictor(blobs.paint(opening[0], [], *opening[1:]), 0).frame.region.area < 50_000
    assert len(predictor(blobs.paint((400, 400), discs, 195, (200, 200)), 0.1).detections) == 5


@pytest.mark.parametrize('phrase', ['predictor.stream', 'cv2.VideoCapture', 'class Counts'])
def test_the_documented_examples_run(phrase, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for module in ('predictor', 'inferencer'):
        monkeypatch.setattr(f'mmcrrs.inference.{module}.load_model', lambda *_, **__: blobs.model())
    video = VideoWriter(tmp_path / 'clip.mp4', 2)
    for time in (0, 0.5):
        video.write(blobs.paint((160, 120), [DISCS[0], (shapely.box(100, 20, 150, 60), 1)]), time)
    video.close()
    page = (Path(__file__).parents[2] / 'docs/python.md').read_text('utf-8')
    (code,) = (block for block in re.findall(r'```python\n(.*?)```', page, re.S) if phrase in block)
    exec(code, scope := {})
    if 'cars' in scope:
        assert scope['cars'].bboxes.tolist() == [pytest.approx([100, 20, 150, 60], abs=2)]
    elif 'Counts' in scope:
        assert (tmp_path / 'counts.csv').read_text().split() == ['0.0,1', '0.5,1']
    else:
        assert capsys.readouterr().out == '0.0 s: 1 people\n0.5 s: 1 people\n'
