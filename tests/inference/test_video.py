import cv2
import numpy as np
import pytest
from clips import PAUSING, make, read_video, shown
from lively import assert_same_detections, lively_model, saved_detections

from mmcrrs import PolygonInferencer
from mmcrrs.inference.sources import list_images
from mmcrrs.pixels import read_image


def write_video(path, frames, codec='MJPG'):
    size = frames[0].shape[1::-1]
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), 10, size)
    for frame in frames:
        writer.write(frame)
    writer.release()


def test_a_video_whole_and_cut_short(predict, scenes, tmp_path, capsys):
    path = tmp_path / 'fahrt ü.AVI'
    write_video(path, [read_image(p)[:120] for p in list_images(scenes / 'rgb_images')[:6]])
    assert predict(path) == 0
    found = saved_detections(tmp_path / 'out' / 'predictions.json')
    assert list(found) == [f'frame_00000{i}.png' for i in range(6)]
    direct = PolygonInferencer(lively_model(scenes)[1], 'cpu')(read_video(path)[5])
    assert_same_detections(found['frame_000005.png'], direct['predictions'][0])
    drawn = tmp_path / 'out' / 'predictions.mp4'
    assert np.shape(read_video(drawn)) == (6, 120, 160, 3)
    assert cv2.VideoCapture(str(drawn)).get(cv2.CAP_PROP_FPS) == 10

    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    assert predict(path, '--overwrite') == 1
    assert f'{path.name}: cut short or damaged' in capsys.readouterr().err
    assert 0 < len(saved_detections(tmp_path / 'out' / 'predictions.json')) < 6


def test_predict_takes_a_variable_rate_with_longer_sound(predict, tmp_path):
    assert predict(make(tmp_path / 'a.mkv', ticks=PAUSING, sound='aac')) == 0
    assert len(saved_detections(tmp_path / 'out' / 'predictions.json')) == len(PAUSING)
    assert shown(tmp_path / 'out' / 'predictions.mp4')[1] == pytest.approx(3, abs=2e-3)


def test_no_reuse_gives_each_frame_what_it_gets_as_a_photo(predict, scenes, tmp_path):
    image = read_image(list_images(scenes / 'rgb_images')[0])[:120]
    write_video(path := tmp_path / 'a.avi', [image, cv2.add(image, (2, 2, 2, 0))])
    found = {}
    for name, options in (('kept', ()), ('fresh', ['--no-reuse'])):
        assert predict(path, *options, out=tmp_path / name) == 0
        found[name] = list(saved_detections(tmp_path / name / 'predictions.json').values())
    assert found['kept'][1]['scores'] == found['kept'][0]['scores'] != found['fresh'][1]['scores']
    photo = PolygonInferencer(lively_model(scenes)[1], 'cpu')(read_video(path)[1])
    assert_same_detections(found['fresh'][1], photo['predictions'][0])
