"""`auto` finds out which way is up, with a stand-in that scores upright people best."""

import json
import logging
from dataclasses import replace

import blobs
import cv2
import numpy as np
import pytest
import shapely

from mmcrrs import Predictor
from mmcrrs.apis import run_prediction
from mmcrrs.cameras.attitude import AHEAD, DOWN, Attitude, lens_from_circle
from mmcrrs.cameras.pose import Pose
from mmcrrs.inference.results import Frame, Result
from mmcrrs.tracking.footing import Footing

SIZE = 400, 320
LENS = lens_from_circle(SIZE, None, 190)


class HeadsUp(blobs.BlobNetwork):
    """People are wedges whose tips are their heads. One that stands on its head scores 0.3."""

    def candidates(self, pictures, least):
        batch = []
        for found in super().candidates(pictures, least):
            offsets = (found.polygons - found.centers[:, None]) @ (1, 1j)
            tips = offsets[np.arange(len(found)), abs(offsets).argmax(1)]
            batch.append(replace(found, scores=(0.6 - 0.3 * tips.imag / abs(tips)).astype('f')))
        return batch


def crowd(attitude, seed, radius=None):
    """A frame and its people. Their lean comes from a real pose, as a lens would show it."""
    rng, pose, people = np.random.default_rng(seed), Pose.stated((*attitude, 3)), []
    while len(people) < 5:
        foot = rng.uniform((70, 60), (330, 260))
        head = LENS.project(LENS.unproject(foot) + 1e-3 * pose.axes[2]) - foot
        x, y = head / np.hypot(*head) if attitude.pitch else pose.axes[2, :2]
        wedge = shapely.Polygon(
            foot + np.array([[36 * x, 36 * y], [9 * y, -9 * x], [-9 * y, 9 * x]])
        )
        fits = wedge.within(shapely.Point(200, 160).buffer(150))
        if fits and all(wedge.distance(other) > 12 for other in people):
            people.append(wedge)
    return blobs.paint(SIZE, [(own, 0) for own in people], radius, (200, 160)), people


def predictor(**options):
    return Predictor(blobs.model(HeadsUp()), **options)


def assert_upright(result, people):
    """Each is found where it is, by a view in which it stands."""
    found = result.detections[result.detections.scores > 0.75]
    shapes = shapely.polygons(found.polygons)
    assert len(shapes) == len(people)
    assert all(max((s & own).area / (s | own).area for s in shapes) > 0.7 for own in people)


CASES = {
    AHEAD: 'tiles',
    Attitude(0, 180): 'tiles',
    Attitude(0, 90): 'tiles',
    Attitude(0, 270): 'tiles',
    Attitude(55, 0): 'tilted',
    Attitude(55, 180): 'tilted',
    DOWN: 'ceiling',
}


@pytest.mark.parametrize('attitude', CASES, ids=repr)
def test_a_folder_gets_one_choice_from_its_first_image_on(attitude, tmp_path):
    scenes = [crowd(attitude, seed) for seed in range(8)]
    for seed, (image, _) in enumerate(scenes):
        cv2.imwrite(str(tmp_path / f'{seed}.png'), image)
    results = list(predictor().stream(tmp_path, batch_size=3))
    assert [result.frame.path.stem for result in results] == list('01234567')
    assert {(r.frame.attitude, r.mode) for r in results} == {(attitude, CASES[attitude])}
    assert_upright(results[0], scenes[0][1])


def test_a_round_frame_is_from_a_ceiling_unless_its_people_say_otherwise(caplog):
    caplog.set_level(logging.INFO, 'mmcrrs')
    for attitude in (DOWN, AHEAD):
        image, people = crowd(attitude, 0, radius=158)
        result = predictor()(image)
        assert result.frame.attitude == attitude
        assert_upright(result, people)
    assert [text.split(': ')[1] for text in caplog.messages] == [
        'the camera looks down. Views',
        'the camera looks ahead. Views',
    ]


def test_a_lone_photo_is_not_probed_and_a_small_one_never():
    image, _ = crowd(AHEAD, 0)
    for picture, times in ((image, 1), (cv2.resize(image, (200, 160)), 5)):
        auto, fixed = predictor(), predictor(views='tiles' if times == 1 else 'whole')
        for own in (auto, fixed) * times:
            assert 'attitude' not in own(picture).frame.record
        assert auto.model.network.batches == fixed.model.network.batches


def test_a_video_waits_for_evidence_and_then_stops_probing():
    own, upside_down = predictor(), Attitude(0, 180)
    empty = blobs.paint(SIZE, [])
    assert {own(empty, float(time)).frame.attitude for time in range(100)} == {AHEAD}
    for seed in range(6):
        result = own((scene := crowd(upside_down, seed))[0], 100.0 + 3 * seed)
    assert result.frame.attitude == upside_down and own.viewer.compass.is_sure
    assert_upright(result, scene[1])
    assert {own(crowd(AHEAD, s)[0], 200.0 + 3 * s).frame.attitude for s in range(6)} == {
        upside_down
    }


def test_what_stands_still_is_evidence_only_once():
    statue = shapely.Polygon([(190, 140), (210, 140), (200, 150)]).buffer(8)
    own, image = predictor(), blobs.paint(SIZE, [(statue, 0)])
    assert {own(image, 3.0 * time).frame.attitude for time in range(40)} == {AHEAD}


def test_a_resumed_run_goes_on_with_the_choice(tmp_path):
    (folder := tmp_path / 'in').mkdir()
    for seed in range(4):
        cv2.imwrite(str(folder / f'{seed}.png'), crowd(DOWN, seed)[0])
    run_prediction(blobs.inferencer(HeadsUp()), folder, tmp_path / 'out')
    cv2.imwrite(str(folder / '5.png'), blobs.paint(SIZE, []))
    report = run_prediction(blobs.inferencer(HeadsUp()), folder, tmp_path / 'out', resume=True)
    images = json.loads((tmp_path / 'out/predictions.json').read_text())['images']
    assert report.modes == {'ceiling': 1}
    assert [image['attitude'] for image in images] == [dict(pitch=90, roll=0)] * 5


def test_a_pose_that_looks_down_gets_the_views_of_a_ceiling():
    image, _ = crowd(DOWN, 0, radius=158)
    auto, fixed = predictor(fov=180, pose=(90, 0, 3))(image), predictor(views='ceiling')(image)
    assert auto.mode == 'ceiling'
    assert auto.detections.polygons[:5] == pytest.approx(fixed.detections.polygons[:5], abs=0.01)


def test_under_an_upside_down_camera_feet_are_at_the_top():
    image, people = crowd(upside_down := Attitude(0, 180), 0)
    found = predictor(views='whole')(image).detections
    frame = Frame.of(image, record=dict(attitude=upside_down._asdict()))
    footing = Footing()
    footing.observe(Result(frame, replace(found, track_ids=np.arange(len(found)) + 1)))
    tops = sorted(own.bounds[1] for own in people)
    assert sorted(footing(found.polygons, frame)[0][:, 1]) == pytest.approx(tops, abs=3)
