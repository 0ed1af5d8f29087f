"""Predicting through views, with a network that is never wrong and with a real one."""

import json
import shutil

import blobs
import cv2
import numpy as np
import pytest
import shapely
import support
from lively import assert_same_detections, lively_model, saved_detections

from mmcrrs import Detections, PolygonInferencer
from mmcrrs.apis import export_onnx, load_config, run_test, score_predictions
from mmcrrs.cameras import layouts
from mmcrrs.cameras.lens import WOODSCAPE_FRONT
from mmcrrs.cameras.lookup import Camera, Cameras
from mmcrrs.cameras.pose import Pose
from mmcrrs.errors import InputError
from mmcrrs.inference.merging import merge_views
from mmcrrs.inference.results import Frame
from mmcrrs.inference.video import VideoWriter
from mmcrrs.inference.viewing import Viewer
from mmcrrs.pixels import read_image

SIZE = (480, 362)
CAMERA = Camera(WOODSCAPE_FRONT.resized(*SIZE), Pose.stated((15, 20, 1.5)))
FRAME = 'rgb_images/00001_FV.png'


def disc(x, y, radius):
    return shapely.Point(x, y).buffer(radius)


def assert_finds(found, shapes, iou=0.8):
    assert len(found) == len(shapes)
    polygons = shapely.polygons(found.polygons)
    for shape, label in shapes:
        assert support.shapely_iou(polygons[found.labels == label], shape).max() > iou


@pytest.mark.parametrize('mode', ['tiles', 'ceiling', 'upright'])
@pytest.mark.parametrize('seed', range(4))
def test_each_object_is_found_once_in_the_frames_pixels(mode, seed):
    rng = np.random.default_rng(seed)
    places = np.array([(x, y) for x in range(90, 420, 75) for y in (110, 185, 260)])
    places = places + rng.uniform(-8, 8, places.shape)
    shapes = [(disc(*place, rng.uniform(14, 26)), rng.integers(3)) for place in places]
    network = blobs.BlobNetwork()
    assert_finds(blobs.find(blobs.paint(SIZE, shapes), mode, CAMERA, network), shapes, 0.75)
    assert max(network.batches) > 1


def test_views_find_what_is_too_small_for_the_whole_frame():
    shapes = [(disc(x, 180, 6), 0) for x in (100, 240, 330)]
    assert not len(blobs.find(blobs.paint(SIZE, shapes), 'whole'))
    assert_finds(blobs.find(blobs.paint(SIZE, shapes), 'tiles'), shapes, 0.7)


@pytest.mark.parametrize('whole_sees', [True, False])
def test_an_object_larger_than_every_view_stays_whole_and_keeps_its_driver(whole_sees):
    shapes = [(shapely.box(30, 90, 450, 300), 1), (disc(240, 170, 20), 0)]
    network = blobs.BlobNetwork(lambda shape: whole_sees or shape[:2] != (128, 160))
    assert_finds(blobs.find(blobs.paint(SIZE, shapes), 'tiles', network=network), shapes)


@pytest.mark.parametrize('mode', ['whole', 'tiles', 'ceiling', 'upright'])
def test_no_polygon_leaves_what_the_lens_sees(scenes, mode):
    image = cv2.resize(read_image(scenes / FRAME), (320, 242)) | 64
    image[blobs.paint((320, 242), [], 130, (150, 125)) < 10] = 0
    inferencer = PolygonInferencer(lively_model(scenes)[1], 'cpu')
    inferencer.settings.__dict__['views'] = 'auto'
    calibration = scenes / 'calibration_data/00001_FV.json'
    found = inferencer(image, views=mode, calibration=calibration)['predictions'][0]
    polygons = shapely.polygons(found['polygons'])
    seen = (disc(150, 125, 131) & shapely.box(0, 0, 320, 242)).buffer(0.01)
    assert len(polygons) and shapely.is_valid(polygons).all() and seen.covers(polygons).all()


def test_auto_follows_the_frames_size_and_calibration():
    viewer, large = Viewer(blobs.SETTINGS), blobs.paint(SIZE, [])
    assert viewer(Frame.of(large[:150, :190]))[1].mode == 'whole'
    assert viewer(Frame.of(large, camera=Camera(CAMERA.lens)))[1].mode == 'tiles'
    assert viewer(Frame.of(large, camera=CAMERA))[1].mode == 'upright'
    with pytest.raises(InputError, match='need a calibration and a pose'):
        Viewer(blobs.SETTINGS, 'upright')(Frame.of(large, camera=Camera(CAMERA.lens)))


def test_a_videos_maps_are_built_once():
    viewer = Viewer(blobs.SETTINGS, 'ceiling')
    frames = [blobs.paint(SIZE, [], radius, (240, 180)) for radius in (170, 172)]
    first, second = (viewer(Frame.of(f, time=time))[1].views for time, f in enumerate(frames))
    assert first is second and first[0].source is second[0].source
    assert layouts.upright(*CAMERA, 160) is layouts.upright(*CAMERA, 160)


@pytest.mark.parametrize('mode', ['tiles', 'upright'])
def test_test_py_scores_what_predict_py_writes(predict, scenes, tmp_path, mode):
    config, model = lively_model(scenes)
    truth = json.loads((scenes / 'instance_annotations/00001_FV.json').read_text())
    root = shutil.copytree(scenes, tmp_path / 'data')
    for path in sorted(root.glob('*/0*'))[::-1]:
        if not path.name.startswith('00001'):
            path.unlink()
    options = ['--views', mode, '--calibration', root / 'calibration_data', '--no-pictures']
    predict(root / 'rgb_images', *options)
    # Some of its own polygons become the truth, so that the score is far from 0.
    found = saved_detections(tmp_path / 'out/predictions.json')['00001_FV.png']
    tags = ['person', 'bicycle', 'car', 'motorcycle', 'bus', 'train/tram', 'truck']
    truth['00001_FV.json']['annotation'] = [
        dict(tags=[[*tags, 'traffic_light_red'][label]], segmentation=ring.tolist())
        for ring, label in zip(found['polygons'][::3], found['labels'][::3], strict=True)
    ]
    (root / 'instance_annotations/00001_FV.json').write_text(json.dumps(truth))
    saved = score_predictions(tmp_path / 'out/predictions.json', config, data_root=root)
    cfg = load_config(config, work_dir=tmp_path, data_root=root)
    assert run_test(cfg, model, views=mode)['polygon/mAP'] == pytest.approx(saved['polygon/mAP'])
    assert saved['polygon/mAP'] > run_test(cfg, model)['polygon/mAP'] + 0.05


@pytest.mark.modern
def test_an_onnx_file_takes_views(scenes, tmp_path):
    export_onnx(model := lively_model(scenes)[1], tmp_path / 'model.onnx')
    ours, theirs = (
        PolygonInferencer(path, 'cpu', views='tiles', precision='float32')(scenes / FRAME)
        for path in (model, tmp_path / 'model.onnx')
    )
    assert_same_detections(ours['predictions'][0], theirs['predictions'][0])


def test_a_threshold_only_drops_the_weaker_detections(scenes):
    inferencer = PolygonInferencer(lively_model(scenes)[1], 'cpu', views='tiles')
    scores = inferencer(scenes / FRAME)['predictions'][0]['scores']
    least = (scores[9] + scores[10]) / 2
    assert inferencer(scenes / FRAME, score_thr=least)['predictions'][0]['scores'] == scores[:10]


def test_a_pose_gives_contacts_and_a_map(predict, scenes, tmp_path):
    calibration = scenes  # Its annotations have the same names as its calibrations.
    assert predict(scenes / FRAME, '--calibration', calibration, '--from-above') == 0
    saved = json.loads((tmp_path / 'out/predictions.json').read_text())['annotations']
    inferencer = PolygonInferencer(lively_model(scenes)[1], 'cpu', calibration=calibration)
    contacts = inferencer(scenes / FRAME)['predictions'][0]['contacts']
    assert [a['contact'] for a in saved] == [c and pytest.approx(c, abs=1e-3) for c in contacts]
    assert any(contacts) and None in contacts
    assert read_image(tmp_path / 'out/pictures/00001_FV.png').shape == (121, 160 + 121, 3)
    with pytest.raises(InputError, match='needs a calibration and a pose'):
        predict(scenes / FRAME, '--from-above', '--overwrite')


def test_calibrations_are_matched_by_name(predict, scenes, tmp_path, capsys):
    (folder := tmp_path / 'lenses/inner').mkdir(parents=True)
    shutil.copy(scenes / 'calibration_data/00002_RV.json', folder / '00002_rv.JSON')
    assert predict(scenes / 'rgb_images', '--calibration', folder.parent, '--no-pictures') == 1
    assert list(saved_detections(tmp_path / 'out/predictions.json')) == ['00002_RV.png']
    assert 'holds no calibration named 00001_FV' in capsys.readouterr().err
    shutil.copy(scenes / 'calibration_data/00001_FV.json', folder.parent / '00002_RV.json')
    with pytest.raises(InputError, match='its calibration could be'):
        Cameras(folder.parent).of('00002_RV.png', (160, 121))
    with pytest.raises(InputError, match='A crop needs a calibration of its own'):
        Cameras(folder).of('00002_RV.png', (160, 90))
    with pytest.raises(InputError, match='a pose needs a lens too'):
        Cameras(pose=(10, 0, 1))


def test_a_video_yields_what_predict_py_writes(predict, scenes, tmp_path):
    video = VideoWriter(path := tmp_path / 'clip.mp4', 10)
    for number, image in enumerate(sorted(scenes.glob('rgb_images/*'))[:3]):
        video.write(read_image(image), number / 10)
    video.close()
    predict(path, '--views', 'ceiling')
    saved = saved_detections(tmp_path / 'out/predictions.json')
    inferencer = PolygonInferencer(lively_model(scenes)[1], 'cpu')
    results = inferencer(path, views='ceiling', batch_size=2, return_vis=True)
    assert iter(results) is results
    for number, (result, expected) in enumerate(zip(results, saved.values(), strict=True)):
        assert result['frame_id'] == number and len(result['visualization']) == 1
        assert_same_detections(result['predictions'][0], expected)


def test_a_panorama_is_looked_at_in_its_own_resolution():
    shapes = [(disc(48 + 96 * number, 32, 7), 0) for number in range(14)]
    assert_finds(blobs.find(blobs.paint((1344, 64), shapes), 'auto'), shapes, 0.7)


class Unsure(blobs.BlobNetwork):
    """Gives the whole frame its own score, and in every other tile calls a car a traffic light."""

    def __init__(self, whole, mistaken):
        super().__init__()
        self.whole, self.mistaken = whole, mistaken

    def candidates(self, pictures, least):
        batch = super().candidates(pictures, least)
        for number, found in enumerate(batch):
            if len(batch) == 1 and len(self.batches) == 1:
                found.scores[:] = self.whole
            elif self.mistaken and number % 2:
                found.labels[found.labels == 1] = 2
        return batch


@pytest.mark.parametrize(('whole', 'mistaken'), [(0.3, False), (0.9, True)])
def test_one_large_object_is_reported_once(whole, mistaken):
    """Its pieces score above the whole, or are of another class. The person before it stays."""
    shapes = [(shapely.box(30, 60, 450, 330), 1), (shapely.box(150, 90, 180, 230), 0)]
    network = Unsure(whole, mistaken)
    assert_finds(blobs.find(blobs.paint(SIZE, shapes), 'tiles', network=network), shapes)


def test_pieces_that_do_not_touch_are_one_object_if_a_weaker_guess_holds_both():
    _, layout = Viewer(blobs.SETTINGS, 'tiles')(Frame.of(blobs.paint(SIZE, [])))
    body = shapely.box(30, 30, 450, 90)

    def guess(shape, score):
        rings = shapely.get_coordinates(shape.envelope)[None, :4]
        return Detections(rings, np.array([score]), np.array([0]), rings.mean(1))

    found = [guess(body, 0.4), *[guess(body, 0)[:0]] * len(layout.views)]
    for number in (0, 3):
        piece = shapely.transform(body, layout.views[number].from_frame)
        found[number + 1] = guess(piece & shapely.box(0, 0, *layout.views[number].size), 0.9)
    assert_finds(merge_views(layout, found), [(body, 0)], 0.99)
