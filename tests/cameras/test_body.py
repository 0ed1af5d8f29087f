"""The own vehicle, against a ray-cast car and what was measured on real WoodScape frames."""

import numpy as np
import pytest
import shapely

from mmcrrs.cameras.body import own_body, stated_box
from mmcrrs.cameras.lens import WOODSCAPE_FRONT as LENS
from mmcrrs.cameras.pose import Pose, looking
from mmcrrs.data_tools.synthetic.camera import HEADINGS, lit_area
from mmcrrs.data_tools.synthetic.labels import calibration_record
from mmcrrs.data_tools.synthetic.vehicle import body_parts, vehicle_camera
from mmcrrs.errors import InputError


def pose_of(name):
    return Pose(**calibration_record(vehicle_camera(name), 1280, 966)['extrinsic'])


def is_body(body, pose, point):
    return shapely.contains_xy(
        body, *LENS.project((np.array(point) - pose.translation) @ pose.axes)
    )


@pytest.mark.parametrize('name', HEADINGS)
def test_the_usual_car_covers_the_drawn_one_and_not_the_ground_beside_it(name):
    guessed, drawn = own_body(LENS, pose_of(name)) & lit_area(), body_parts(name)[0][1] & lit_area()
    assert (guessed & drawn).area > 0.85 * drawn.area
    pose, (x, y, _) = pose_of(name), vehicle_camera(name).axes[:, 2]
    beside = pose.translation * np.array([1, 1, 0]) + 0.5 * np.array([y, -x, 0]) / np.hypot(x, y)
    assert not is_body(guessed, pose, beside)


def test_a_door_handle_is_body_and_the_car_behind_is_not():
    body = own_body(LENS, pose := pose_of('MVL'))
    assert is_body(body, pose, (-3.6, 0.3, 0))
    assert not is_body(body, pose, (-12.5, 0.5, 0))
    assert not is_body(body, pose, (1.9, 1.2, 0))
    assert not is_body(body, pose, (6, 0, 1.5))  # Somebody ahead, seen over the bonnet.


@pytest.mark.parametrize(
    'pose',
    [
        Pose.stated((25, 0, 1)),
        Pose.stated((90, 0, 3)).placed(2, 1, 0),
        Pose.from_axes(looking(np.pi), (4, 0, 1)),
        Pose.from_axes(looking(-np.pi / 2), (2, 1, 1)),
    ],
)
def test_a_camera_that_is_not_where_a_car_has_one_has_no_body(pose):
    assert own_body(LENS, pose) is None


def test_a_stated_box_takes_its_place():
    pose = Pose.stated((20, 0, 2.5)).placed(5, 0, 0)
    body = own_body(LENS, pose, stated_box((-2, 6.5, 2.5, 1.5)))
    assert is_body(body, pose, (6.4, 0, 1.5)) and not is_body(body, pose, (6.6, 0, 1.5))
    assert own_body(LENS, pose_of('MVL'), stated_box((0, 0, 0, 0))) is None
    with pytest.raises(InputError, match='is inside the vehicle'):
        own_body(LENS, pose, stated_box((-2, 6.5, 2.5, 3)))
    for wrong in ((4, -1, 2, 1), (-1000, 3700, 1800, 1500), (1, 2, 3), (0, np.nan, 1, 1)):
        with pytest.raises(InputError, match='its width and its height, in metres'):
            stated_box(wrong)
