"""Attitudes, against the projection of real poses and NumPy's own rotation of pixels."""

import numpy as np
import pytest
import shapely

from mmcrrs.cameras.attitude import ATTITUDES, Attitude, lens_from_circle
from mmcrrs.cameras.ellipses import covariances, ellipses_of, rings
from mmcrrs.cameras.image_circle import Circle
from mmcrrs.cameras.lens import WOODSCAPE_FRONT as LENS
from mmcrrs.cameras.lookup import Cameras
from mmcrrs.cameras.pose import Pose
from mmcrrs.errors import InputError


@pytest.mark.parametrize('attitude', ATTITUDES, ids=repr)
def test_up_is_where_a_pole_points(attitude):
    pose = Pose.stated((*attitude, 3))
    feet = np.array([[4, 1, 0], [3, -2, 0]] if attitude.pitch else [[5, 0, 0], [9, 0, 0]])
    low, high = (
        LENS.project((feet + np.array([0, 0, z]) - pose.translation) @ pose.axes) for z in (0, 0.01)
    )
    x, y = (high - low).T
    assert np.exp(1j * attitude.up(low, LENS)) == pytest.approx(
        np.exp(1j * np.arctan2(x, -y)), abs=0.01
    )


@pytest.mark.parametrize('roll', [0, 90, 180, 270])
def test_a_frame_is_stood_up_and_points_map_back(roll):
    attitude, image = Attitude(0, roll), np.arange(35).reshape(5, 7)
    stood = attitude.stand_up(image)
    centres = np.indices(stood.shape)[::-1].transpose(1, 2, 0) + 0.5
    places = attitude.to_frame(centres, (7, 5))
    assert (image[places[..., 1].astype(int), places[..., 0].astype(int)] == stood).all()
    assert places[1, 0] - places[0, 0] == pytest.approx(attitude.down(places[0, :1], LENS)[0])


def test_a_field_of_view_spans_the_circle_or_else_the_longer_side():
    lens = Cameras(fov=180).of(None, (800, 600), Circle(420, 290, 250)).lens
    assert np.degrees(lens.angles([[420, 290], [670, 290], [420, 165]])) == pytest.approx(
        [0, 90, 45]
    )
    assert np.degrees(lens_from_circle((800, 600), None, 160).angles([0, 300])) == pytest.approx(80)
    for wrong in (3.14, float('nan'), '180'):
        with pytest.raises(InputError, match='from 100 to 280 degrees'):
            Cameras(fov=wrong)
    with pytest.raises(InputError, match='either a calibration or a field of view'):
        Cameras(LENS, fov=180)


def test_a_pose_is_placed_by_turning_left_and_moving():
    pose = Pose.stated((30, 0, 3)).placed(4, -1, 90)
    assert pose.translation == pytest.approx((4, -1, 3))
    assert pose.axes[:, 2] == pytest.approx([0, 0.75**0.5, -0.5])


def test_an_ellipse_holds_nineteen_samples_in_twenty():
    rng = np.random.default_rng(0)
    ellipses = rng.uniform((2, 0.1, 0), (5, 1.9, 180), (5, 3))
    assert ellipses_of(covariances(ellipses)) == pytest.approx(ellipses)
    for ring, matrix in zip(
        rings(np.ones((5, 2)), ellipses, 200), covariances(ellipses), strict=True
    ):
        samples = rng.multivariate_normal((1, 1), matrix, 20_000)
        inside = shapely.contains_xy(shapely.Polygon(ring), samples)
        assert inside.mean() == pytest.approx(0.95, abs=0.006)
