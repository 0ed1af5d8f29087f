import json

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from mmcrrs.cameras.lens import WOODSCAPE_FRONT
from mmcrrs.cameras.lookup import Cameras
from mmcrrs.cameras.pose import Pose
from mmcrrs.errors import InputError

SIZE = (640, 480)
LENS = dict(image_size=SIZE, K=[180, 0, 335, 0, 178, 228, 0, 0, 1], D=[0.02, -0.01, 0, 0])


def write(path, **changes):
    path.write_text(json.dumps(LENS | changes))
    return path


def test_a_lens_and_a_pose_can_be_given_as_objects():
    pose = Pose.stated((30, 0, 2))
    camera = Cameras(WOODSCAPE_FRONT, pose).of(None, (640, 483))
    assert camera == (WOODSCAPE_FRONT.resized(640, 483), pose)


@pytest.mark.parametrize(
    ('name', 'text'),
    [
        ('a.yaml', json.dumps(LENS | dict(distortion_model='plumb_bob'))),
        ('a.yml', json.dumps(LENS)[:50]),
        ('a.txt', '#direct\n\n5 -300 0'),
    ],
)
def test_a_refused_calibration_is_still_one_of_two(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=f'{name}: '):
        Cameras(tmp_path).of('a.png', SIZE)
    write(tmp_path / 'a.json')
    with pytest.raises(InputError, match=rf'could be .*a\.json or .*{name}'):
        Cameras(tmp_path).of('a.png', SIZE)


def test_label_files_of_the_same_name_are_no_calibrations(tmp_path):
    (tmp_path / 'a.txt').write_text('0 0.5 0.5 0.1 0.2\n')
    (tmp_path / 'a.xml').write_text('<annotation><size><width>640</width></size></annotation>')
    (tmp_path / 'a.json').write_text(json.dumps(dict(shapes=[], imageData='K' * 5_000_000)))
    with pytest.raises(InputError, match='holds no calibration named a'):
        Cameras(tmp_path).of('a.png', SIZE)
    write(tmp_path / 'a.yaml')
    assert Cameras(tmp_path).of('a.png', SIZE).lens.center == (335.5, 228.5)


def test_a_quaternion_is_normalised(tmp_path):
    unit = Rotation.from_euler('xyz', [-110, 2, -88], degrees=True)
    extrinsic = dict(quaternion=list(1.087 * unit.as_quat()), translation=[3.7, 0, 0.7])
    pose = Cameras(write(tmp_path / 'a.json', extrinsic=extrinsic)).of(None, SIZE).pose
    np.testing.assert_allclose(pose.axes, unit.as_matrix(), atol=1e-12)
    np.testing.assert_allclose(pose.quaternion, unit.as_quat())


@pytest.mark.parametrize(('height', 'advice'), [(2469, 'millimetres.*2.469'), (250, 'centi.*2.5')])
def test_a_height_in_another_unit_is_refused(tmp_path, height, advice):
    extrinsic = dict(quaternion=[1, 0, 0, 0], translation=[0, 0, height])
    with pytest.raises(InputError, match=f'a.json: .*{advice}'):
        Cameras(write(tmp_path / 'a.json', extrinsic=extrinsic))
    with pytest.raises(InputError, match=advice):
        Cameras(WOODSCAPE_FRONT, (90, 0, height))
