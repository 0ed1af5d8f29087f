"""A synthetic walker under two cameras, through the tool and through Python."""

import json
import shutil
from unittest import mock

import blobs
import cv2
import numpy as np
import pytest
import shapely
import support

from mmcrrs import Rig
from mmcrrs.apis import run_prediction
from mmcrrs.cameras.attitude import lens_from_circle
from mmcrrs.cameras.pose import Pose
from mmcrrs.errors import InputError
from mmcrrs.inference.video import VideoWriter, stored_frames
from mmcrrs.rig.moments import camera_names, folder_moments
from mmcrrs.rig.options import rig_cameras

SIZE, FPS, STEPS = (240, 240), 5, 56
LENS = lens_from_circle(SIZE, None, 180)
POSES = dict(a=Pose.stated((90, 0, 3)), b=Pose.stated((90, 0, 3)).placed(8, 0, 90))
OPTIONS = ['--fov', '180', '--pose', '90', '0', '3', '--views', 'whole']
OPTIONS += ['--place', '0', '0', '0', '--place', '8', '0', '90']


def pixels(camera, points):
    pose = POSES[camera]
    return LENS.project((np.array(points, float) - pose.translation) @ pose.axes)


def place(step):
    return -3 + step / 4


def picture(camera, step):
    """Each camera sees the walker only within 5 m, so neither sees all of the way."""
    x, people = place(step), []
    if abs(x - POSES[camera].translation[0]) < 5:
        corners = [(x + u, 1.5 + v, z) for u in (-0.3, 0.3) for v in (-0.2, 0.2) for z in (0, 1.7)]
        people = [(shapely.multipoints(pixels(camera, corners)).convex_hull, 0)]
    return blobs.paint(SIZE, people)


@pytest.fixture(scope='module')
def hall(tmp_path_factory):
    folder = tmp_path_factory.mktemp('hall')
    (folder / 'frames').mkdir()
    for camera in POSES:
        video = VideoWriter(folder / f'{camera}.mp4', FPS)
        for step in range(STEPS):
            cv2.imwrite(str(folder / f'frames/{step}_{camera}.png'), image := picture(camera, step))
            video.write(image, step / FPS)
        video.close()
    door = pixels('a', [(4, 0.3, 0), (4, 2.7, 0)]).tolist()
    shapes = [dict(label='door', shape_type='line', points=door)]
    shapes += [dict(label='private', shape_type='rectangle', points=[[190, 0], [240, 60]])]
    (folder / 'a.json').write_text(json.dumps(dict(shapes=shapes)))
    return folder


def run(out, *arguments):
    with mock.patch('mmcrrs.apis.load_model', return_value=blobs.model()):
        return support.tool('rig').main(['blobs', *map(str, arguments), '--out-dir', str(out)])


def moments(out):
    return [json.loads(line) for line in (out / 'objects.jsonl').read_text().splitlines()[1:]]


def assert_one_walker(out):
    lines = moments(out)
    assert [line['time'] for line in lines] == pytest.approx(np.arange(STEPS) / FPS)
    assert {len(line['objects']) for line in lines} == {1}
    walker = [line['objects'][0] for line in lines]
    assert {own['track_id'] for own in walker[3:]} == {1}
    assert {''.join(own['seen_by']) for own in walker} == {'a', 'ab', 'b'}
    errors = np.array([own['position'] for own in walker]) - [(place(s), 1.5) for s in range(STEPS)]
    assert np.hypot(*errors.T).max() < 0.7
    _, event = (out / 'events.csv').read_text().splitlines()
    assert event.endswith(',1,person,door,up')
    assert float(event.split(',')[0]) == pytest.approx(28 / FPS, abs=0.3)
    assert stored_frames(out / 'predictions.mp4') == STEPS


def test_a_walker_in_two_videos_keeps_one_id_and_is_counted_once(hall, tmp_path):
    assert (
        run(tmp_path, hall / 'a.mp4', hall / 'b.mp4', *OPTIONS, '--regions', hall / 'a.json') == 0
    )
    assert_one_walker(tmp_path)
    _, frame = cv2.VideoCapture(str(tmp_path / 'predictions.mp4')).read()
    # `private` is the first camera's alone.
    assert frame[40, 440].mean() - frame[520, 440].mean() == pytest.approx(114 - 90, abs=3)


@pytest.mark.parametrize('stop', [20, 29])
def test_a_stopped_run_goes_on_with_its_ids_and_counts(hall, tmp_path, stop):
    arguments = hall / 'frames', *OPTIONS, '--regions', hall / 'a.json', '--fps', FPS
    predict = Rig.predict

    def interrupted(rig, frames):
        if frames.name == str(stop):
            raise KeyboardInterrupt
        return predict(rig, frames)

    with mock.patch.object(Rig, 'predict', interrupted), pytest.raises(KeyboardInterrupt):
        run(tmp_path, *arguments)
    assert len(moments(tmp_path)) == stop
    with (tmp_path / 'objects.jsonl').open('a') as file:
        file.write('{"moment": "torn')
    with pytest.raises(InputError, match='holds an earlier run'):
        run(tmp_path, *arguments)
    with pytest.raises(InputError, match=r'the earlier run had score_thr=0\.01'):
        run(tmp_path, *arguments, '--resume', '--score-thr', 0.5)
    run(tmp_path, *arguments, '--resume')
    assert_one_walker(tmp_path)


def test_a_resumed_run_takes_a_mended_image_and_refuses_a_changed_one(hall, tmp_path, capsys):
    (folder := tmp_path / 'in').mkdir()
    for path in hall.glob('frames/2[789]_*'):
        shutil.copy(path, folder)
    (folder / '28_b.png').write_bytes(b'junk')
    out = tmp_path / 'out'
    for status, more in ((1, ()), (0, ['--resume'])):
        assert run(out, folder, *OPTIONS, *more) == status
        assert 'The camera b has no frame in 1 moment(s).' in capsys.readouterr().out
    shutil.copy(hall / 'frames/28_b.png', folder)
    run(out, folder, *OPTIONS, '--resume')
    assert '1 of them were done already' in capsys.readouterr().out
    assert [list(line['frames']) for line in moments(out)] == [['a', 'b']] * 3
    shutil.copy(hall / 'frames/0_a.png', folder / '29_a.png')
    with pytest.raises(InputError, match=r'29_a\.png has changed since the earlier run'):
        run(out, folder, *OPTIONS, '--resume')
    with pytest.raises(InputError, match='holds a run of another tool'):
        run_prediction(blobs.inferencer(), folder, out, overwrite=True)


def test_calibration_files_go_to_the_cameras_of_their_names():
    def given(files, in_order):
        cameras = rig_cameras(['FV', 'RV'], files, None, (), in_order)
        return [own['calibration'].stem for own in cameras.values()]

    assert given(['1_rv.json', '1_FV.json'], False) == ['1_FV', '1_rv']
    assert given(['y.json', 'x.json'], True) == ['y', 'x']
    with pytest.raises(InputError, match='name each calibration file after its camera: FV, RV'):
        given(['y.json', 'x.json'], False)


def test_arrays_give_one_scene_in_python():
    rig = Rig(
        blobs.model(), {name: dict(calibration=LENS, pose=own) for name, own in POSES.items()}
    )
    moment = rig({name: picture(name, 28) for name in POSES})
    assert moment.objects.names.tolist() == ['person'] and (moment.objects.seen_by >= 0).all()
    assert moment.objects.contacts[0] == pytest.approx([4, 1.4], abs=0.3)


def test_a_faster_video_gives_its_frame_of_the_same_time(hall, tmp_path):
    video = VideoWriter(tmp_path / 'b.mp4', 2 * FPS)
    for half in range(2 * STEPS):
        video.write(picture('b', half / 2), half / (2 * FPS))
    video.close()
    cameras = {name: dict(calibration=LENS, pose=own) for name, own in POSES.items()}
    found = list(
        Rig(blobs.model(), cameras, views='whole').stream([hall / 'a.mp4', tmp_path / 'b.mp4'])
    )
    assert [own.results['b'].frame.index for own in found[:STEPS]] == list(range(0, 2 * STEPS, 2))
    assert {len(own.objects) for own in found} == {1}


def test_woodscapes_numbers_and_shared_names_both_give_moments(tmp_path):
    def grouped(*names):
        shutil.rmtree(tmp_path / 'in', ignore_errors=True)
        (tmp_path / 'in').mkdir()
        for name in names:
            (tmp_path / 'in' / f'{name}.png').touch()
        return {moment: list(own) for moment, own in folder_moments(tmp_path / 'in').items()}

    assert grouped('164_FV', '165_RV', '166_FV', '167_RV') == {
        '164': ['FV', 'RV'],
        '166': ['FV', 'RV'],
    }
    assert grouped('9_a', '10_b', '11_a', '11_b') == {'9': ['a'], '10': ['b'], '11': ['a', 'b']}
    with pytest.raises(InputError, match=r'frame\.png: .* MOMENT_CAMERA'):
        grouped('frame')
    assert camera_names(['x/a.mp4', 'rtsp://u:secret@localhost/a', 'x/c', 'y/c']) == [
        'a',
        '2',
        '3',
        '4',
    ]


@pytest.mark.parametrize(
    ('arguments', 'message'),
    [
        (['a.mp4'], 'an input for each camera'),
        (['frames', '--calibration', 'frames'], 'frames holds no calibration named 0_a'),
        (['a.mp4', 'b.mp4', *OPTIONS[-4:]], '--place needs --pose'),
        (['a.mp4', 'b.mp4', '--fov', '180'], 'needs a lens and a pose'),
        (['a.mp4', 'b.mp4', *OPTIONS[:-4]], 'one --place for each of a, b'),
        (['a.mp4', 'b.mp4', *OPTIONS[:-3], '0', '0', '0'], 'the cameras a and b have one pose'),
        (['a.mp4', 'frames/0_b.png', *OPTIONS], 'all be images, all videos or all streams'),
        (['frames', *OPTIONS, '--track'], 'give their rate with --fps'),
        (['frames/0_a.png', 'frames/0_b.png', *OPTIONS, '--regions', 'a.json'], 'no camera'),
    ],
)
def test_a_wrong_rig_is_refused_and_writes_nothing(hall, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(hall)
    with pytest.raises(InputError, match=message):
        run(tmp_path, *arguments)
    assert not list(tmp_path.iterdir())
