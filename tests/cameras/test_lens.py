import json
import math
import pickle

import cv2
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from mmcrrs.cameras.calibration import MAX_CALIBRATION_BYTES, read_lens, woodscape_intrinsic
from mmcrrs.cameras.lens import WOODSCAPE_FRONT, OpenCVFisheyeLens, PolynomialLens
from mmcrrs.errors import InputError

K = np.array([[410.5, 1.25, 655.25], [0, 395.75, 470.5], [0, 0, 1]])
D = np.array([0.05, -0.02, 0.004, -0.0005])
OPENCV = OpenCVFisheyeLens(1280, 960, 410.5, 395.75, 655.25, 470.5, tuple(D), skew=1.25)
STRETCHED = PolynomialLens(640, 400, (200.0, 0.0, -15.0), -7.5, 4.0, aspect_ratio=0.9)
LENSES = [WOODSCAPE_FRONT, STRETCHED, OPENCV]
INTRINSIC = {
    'model': 'radial_poly',
    'poly_order': 4,
    'width': 1280.0,
    'height': 966.0,
    'aspect_ratio': 1.0,
    'cx_offset': 3.942,
    'cy_offset': -3.093,
    'k1': 339.749,
    'k2': -31.988,
    'k3': 48.275,
    'k4': -7.201,
}
ROS = """\
image_width: 1280
image_height: 960
camera_name: front
camera_matrix:
  rows: 3
  cols: 3
  data: [410.5, 1.25, 655.25, 0, 395.75, 470.5, 0, 0, 1]
distortion_model: equidistant
distortion_coefficients:
  rows: 1
  cols: 4
  data: [0.05, -0.02, 0.004, -5e-4]
"""


def rays_at(angle, bearing):
    sine = np.sin(angle)
    return np.stack([sine * np.cos(bearing), sine * np.sin(bearing), np.cos(angle)], axis=-1)


def write_storage(path, **values):
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    for key, value in {'image_width': 1280, 'image_height': 960, **values}.items():
        storage.write(key, value)
    storage.release()
    return path


def test_woodscape_worked_values():
    # At one radian the radius is the sum of the coefficients: 348.835.
    points = WOODSCAPE_FRONT.project([[0, 0, 5], [math.tan(1), 0, 1], [0, -2 * math.tan(1), 2]])
    np.testing.assert_allclose(points, [[643.942, 479.907], [992.777, 479.907], [643.942, 131.072]])
    np.testing.assert_allclose(STRETCHED.project([0, math.tan(1), 1]), [312.5, 204 + 185 * 0.9])


def test_woodscape_sees_past_a_right_angle():
    assert (WOODSCAPE_FRONT.unproject([[0, 483], [1280, 483]])[:, 2] < 0).all()


def test_opencv_model_matches_cv2():
    rng = np.random.default_rng(0)
    rays = rays_at(rng.uniform(0, 1.5, 500), rng.uniform(0, 7, 500))
    zero = np.zeros(3)
    expected = cv2.fisheye.projectPoints(3 * rays[None], zero, zero, K, D, alpha=K[0, 1] / K[0, 0])
    points = expected[0].reshape(-1, 2) + 0.5
    np.testing.assert_allclose(OPENCV.project(rays), points, atol=1e-8, rtol=0)
    np.testing.assert_allclose(OPENCV.unproject(points), rays, atol=1e-9)


@pytest.mark.parametrize('lens', LENSES)
def test_round_trip_over_the_whole_range(lens):
    assert lens.max_angle > np.radians(110)
    angles = np.linspace(0, lens.max_angle * 0.99999, 20_000)
    rays = rays_at(angles, np.arange(len(angles)))
    points = lens.project(rays)
    np.testing.assert_allclose(lens.project(lens.unproject(points)), points, atol=1e-3, rtol=0)
    np.testing.assert_allclose(lens.angles(points)[:-100], angles[:-100], atol=1e-8)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.tuples(*[st.floats(-0.1, 0.1)] * 4), st.floats(0, 0.999), st.floats(0, 7))
@example((0, 0, -0.0625, 1e-173), 0.5, 0)
def test_round_trip_for_any_distortion(distortion, share, bearing):
    lens = OpenCVFisheyeLens(640, 480, 200, 210, 320, 240, distortion)
    point = lens.project(rays_at(share * lens.max_angle, bearing))
    np.testing.assert_allclose(lens.project(lens.unproject(point)), point, atol=0.01, rtol=0)


def test_max_angle_is_where_the_radius_turns():
    turn = math.sqrt(200 / 45)  # The root of 200 - 45 θ².
    assert STRETCHED.max_angle == pytest.approx(turn)
    assert STRETCHED.angles([1e5, 0]) == pytest.approx(turn)
    assert WOODSCAPE_FRONT.max_angle == pytest.approx(math.pi)


@pytest.mark.parametrize('lens', LENSES)
def test_resizing_scales_every_point(lens):
    rays = rays_at(np.linspace(0, 1.8, 50), np.arange(50))
    expected = lens.project(rays) * (320 / lens.width, 300 / lens.height)
    np.testing.assert_allclose(lens.resized(320, 300).project(rays), expected, atol=1e-9)


@pytest.mark.parametrize('lens', LENSES)
def test_lenses_are_values_and_take_any_batch_shape(lens):
    assert {lens: 1}[pickle.loads(pickle.dumps(lens))] == 1
    np.testing.assert_allclose(lens.unproject(lens.center), [0, 0, 1])
    assert lens.project(lens.unproject(np.ones((2, 0, 2)))).shape == (2, 0, 2)


@pytest.mark.parametrize(
    ('make', 'message'),
    [
        (lambda: PolynomialLens(0, 10, (1,)), 'width'),
        (lambda: PolynomialLens(10, 10, ()), 'k1'),
        (lambda: PolynomialLens(10, 10, (1, math.nan)), 'coefficients must be finite'),
        (lambda: OpenCVFisheyeLens(10, 10, -1, 1, 5, 5), 'fx'),
        (lambda: OpenCVFisheyeLens(10, 10, 1, 1, 5, 5, (0, 0)), '4 distortion'),
        (lambda: WOODSCAPE_FRONT.resized(0, 10), 'width'),
        (lambda: OPENCV.project([1, 2]), r'rays must have shape \(\.\.\., 3\)'),
    ],
)
def test_bad_arguments_are_named(make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_reads_woodscape_as_users_save_it(tmp_path):
    path = tmp_path / 'кадр 1.JSON'
    text = json.dumps({'name': 'FV', 'intrinsic': INTRINSIC}, indent=2)
    path.write_text('\n' + text, encoding='utf-8-sig', newline='\r\n')
    assert read_lens(path) == WOODSCAPE_FRONT
    assert woodscape_intrinsic(WOODSCAPE_FRONT) == INTRINSIC


@pytest.mark.parametrize('suffix', ['.yaml', '.yml', '.xml', '.json'])
@pytest.mark.parametrize('keys', [('K', 'D'), ('camera_matrix', 'distortion_coefficients')])
def test_reads_what_opencv_writes(tmp_path, suffix, keys):
    path = write_storage(tmp_path / f'lens{suffix}', **dict(zip(keys, (K, D[None]), strict=True)))
    assert read_lens(path) == OPENCV
    path.write_text(path.read_text(), encoding='utf-8-sig', newline='\r\n')
    assert read_lens(path) == OPENCV


def test_reads_ros_and_plain_json(tmp_path):
    (tmp_path / 'ros.yaml').write_text(ROS)
    plain = {'K': K.tolist(), 'D': D[:, None].tolist(), 'image_size': [1280, 960]}
    (tmp_path / 'plain.json').write_text(json.dumps(plain))
    assert read_lens(tmp_path / 'ros.yaml') == read_lens(tmp_path / 'plain.json') == OPENCV


@pytest.mark.parametrize('values', [{'D': np.zeros((1, 5))}, {'D': D[None], 'fisheye_model': 0}])
def test_refuses_opencv_pinhole_files(tmp_path, values):
    with pytest.raises(InputError, match=r'lens\.xml: .*pinhole'):
        read_lens(write_storage(tmp_path / 'lens.xml', K=K, **values))


BAD_FILES = [
    ('a.yaml', ROS.replace('equidistant', 'plumb_bob'), 'plumb_bob'),
    ('b.yaml', ROS.replace('image_height: 960', ''), "'image_height' or 'height' is missing"),
    ('c.yaml', ROS.replace('0, 0, 1]', '1]'), 'camera matrix must be'),
    ('d.yaml', ROS.replace('1280', '1280.5'), 'whole pixels'),
    ('e.yaml', 'K: [1, 2', 'not valid YAML'),
    ('f.yaml', 'a: &a [1]\nK: *a', 'aliases'),
    ('g.yaml', '', 'expected a mapping'),
    ('h.xml', '<opencv_storage>', 'not valid XML'),
    ('i.json', '{"intrinsic": ', 'Expecting value'),
    ('j.json', json.dumps({'intrinsic': {**INTRINSIC, 'poly_order': 5}}), "'k5' is missing"),
    ('k.json', json.dumps({'intrinsic': {**INTRINSIC, 'model': 'pinhole'}}), 'radial_poly'),
    ('l.json', ' ' * (MAX_CALIBRATION_BYTES + 1), 'MiB at most'),
    ('m.ini', ROS, 'must end in'),
    ('m.txt', ROS, 'five rows of OCamCalib'),
    ('n.json', None, 'No such file'),
]


@pytest.mark.parametrize(('name', 'text', 'cause'), BAD_FILES, ids=[row[0] for row in BAD_FILES])
def test_bad_files_give_the_file_and_the_cause(tmp_path, name, text, cause):
    if text is not None:
        (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=f'{name}: .*{cause}'):
        read_lens(tmp_path / name)
