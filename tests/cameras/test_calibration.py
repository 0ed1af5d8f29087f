"""Calibrations as ROS and Kalibr write them, against `cv2.fisheye`."""

import cv2
import numpy as np
import pytest
import yaml

from mmcrrs.cameras.calibration import read_lens
from mmcrrs.errors import InputError

K = [285.5, 0.0, 424.25, 0.0, 286.75, 408.5, 0.0, 0.0, 1.0]
D = [-0.002, 0.037, -0.036, 0.006]
ROS1_ECHO = f"""\
header:{' '}
  seq: 7
  stamp:{' '}
    secs: 1700000000
    nsecs:   5000000
  frame_id: "fisheye_optical_frame"
height: 800
width: 848
distortion_model: "equidistant"
D: {[*D, 0.0]}
K: {K}
binning_x: 0
binning_y: 0
roi:{' '}
  x_offset: 0
  y_offset: 0
  height: 0
  width: 0
  do_rectify: False
---
"""
CAMERA = dict(
    cam_overlaps=[],
    camera_model='pinhole',
    distortion_coeffs=D,
    distortion_model='equidistant',
    intrinsics=[285.5, 286.75, 424.25, 408.5],
    resolution=[848, 800],
    rostopic='/cam0/image_raw',
)


def ros2_echo(**changes):
    message = dict(height=800, width=848, distortion_model='equidistant', d=D, k=K, binning_x=1)
    return yaml.dump(message | changes, sort_keys=False) + '---\n'


def ros_file(terms, **model):
    matrices = dict(
        camera_matrix=dict(rows=3, cols=3, data=K),
        distortion_coefficients=dict(rows=1, cols=len(terms), data=terms),
    )
    return yaml.dump(dict(image_width=848, image_height=800, **matrices, **model))


def camchain(*changes):
    return ''.join(yaml.dump({f'cam{i}': CAMERA | change}) for i, change in enumerate(changes))


@pytest.fixture
def read(tmp_path):
    def read(text, camera='', name='lens.yaml', encoding='utf-8'):
        (tmp_path / name).write_text(text, encoding=encoding)
        return read_lens(f'{tmp_path / name}{camera}')

    return read


def assert_projects_as_opencv(lens, size=(848, 800), offset=(0, 0), binning=(1, 1)):
    rays = np.random.default_rng(0).uniform((-3, -3, 0.5), (3, 3, 2), (1, 50, 3))
    zero = np.zeros(3)
    points = cv2.fisheye.projectPoints(rays, zero, zero, np.reshape(K, (3, 3)), np.array(D))[0]
    np.testing.assert_allclose(lens.project(rays), (points + 0.5 - offset) / binning, atol=1e-8)
    assert (lens.width, lens.height) == size


FISHEYES = {
    'a fifth zero': ros_file([*D, 0], distortion_model='equidistant'),
    'eight terms': ros_file([*D, 0, 0, 0, 0], distortion_model='fisheye'),
    'camera_model': ros_file([*D, 0], camera_model='equidistant'),
    'another name': ros_file([*D, 0], distortion_model='Kannala Brandt4'),
    'the switch of OpenCV': ros_file([*D, 0], fisheye_model=1),
    'rostopic': ROS1_ECHO,
    'two messages': ROS1_ECHO + ROS1_ECHO.replace('seq: 7', 'seq: 8'),
    'ros2': ros2_echo() * 3,
    'a roi of everything': ros2_echo(roi=dict(x_offset=0, y_offset=0, width=848, height=800)),
    'kalibr': camchain({}),
    'kalibr for OpenCV': '%YAML:1.0 # A comment.\n\n' + camchain({}),
    'kalibr without the chain': yaml.dump(CAMERA),
}


@pytest.mark.parametrize('name', FISHEYES)
def test_fisheyes_are_read(read, name):
    assert_projects_as_opencv(read(FISHEYES[name]))


def test_an_echo_saved_by_powershell(read):
    assert_projects_as_opencv(read(ROS1_ECHO, encoding='utf-16'))


def test_the_lens_is_that_of_the_cropped_and_binned_image(read):
    roi = dict(x_offset=100, y_offset=40, width=601, height=600)
    assert_projects_as_opencv(read(ros2_echo(roi=roi)), (601, 600), (100, 40))
    binned = read(ros2_echo(roi=roi, binning_x=2, binning_y=4))
    assert_projects_as_opencv(binned, (300, 150), (100, 40), (2, 4))


def test_one_camera_of_several_is_picked_by_name(read):
    text = camchain(dict(distortion_model='radtan'), {})
    assert_projects_as_opencv(read(text, '#cam1'))
    assert_projects_as_opencv(read(text, '#cam1', name='rig#2.yaml'))
    for camera, cause in [('', 'cam0, cam1; .*#cam0'), ('#cam0', 'radtan'), ('#cam2', 'no camera')]:
        with pytest.raises(InputError, match=rf'lens\.yaml{camera}: .*{cause}'):
            read(text, camera)
    assert_projects_as_opencv(read(ROS1_ECHO, name='a.yaml#b.yaml'))


REFUSED = [
    (ros_file([*D, 0], distortion_model='plumb_bob'), 'plumb_bob'),
    (ros_file(D, camera_model='plumb_bob'), 'plumb_bob'),
    (ros_file(D, model='PINHOLE'), 'PINHOLE'),
    (ros_file(D, fisheye_model=False), 'pinhole'),
    (ros_file([*D, 0]), 'pinhole.*distortion_model'),
    (ros_file([*D, 0.1], distortion_model='equidistant'), '4 distortion coefficients, got 5'),
    (ros2_echo(distortion_model='rational_polynomial'), 'rational_polynomial'),
    (ros2_echo(distortion_model='', d=[*D, 0]), 'pinhole'),
    (ros2_echo(k=[0] * 9), 'camera matrix'),
    (ros2_echo(roi=dict(x_offset=500, width=400)), 'roi .* not inside'),
    (ros2_echo() + ros2_echo(binning_x=2), '2 different lenses'),
    (camchain(dict(distortion_model='radtan')), 'radtan'),
    (camchain(dict(distortion_model='none', distortion_coeffs=[])), 'none'),
    (camchain(dict(distortion_model='')), 'pinhole'),
    (camchain(dict(camera_model='omni')), 'omni'),
    (camchain(dict(camera_model='ds', distortion_model='none')), "'ds' model must be .xi, alpha"),
    (camchain(dict(resolution=[848])), 'a width and a height'),
]


@pytest.mark.parametrize(('text', 'cause'), REFUSED, ids=[cause for _, cause in REFUSED])
def test_other_models_and_doubtful_files_are_refused(read, text, cause):
    with pytest.raises(InputError, match=rf'lens\.yaml: .*{cause}'):
        read(text)
