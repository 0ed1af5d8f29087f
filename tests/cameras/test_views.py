"""Views as maps, their layouts, and poses."""

import json

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from mmcrrs.cameras import layouts
from mmcrrs.cameras.calibration import read_pose
from mmcrrs.cameras.image_circle import Circle, seen_region
from mmcrrs.cameras.lens import WOODSCAPE_FRONT, OpenCVFisheyeLens
from mmcrrs.cameras.pose import Pose
from mmcrrs.cameras.views import render
from mmcrrs.cameras.warp import RandomViews
from mmcrrs.errors import InputError

FOLDING = OpenCVFisheyeLens(640, 480, 190, 188, 330, 235, (0.02, -0.03, 0, 0))
poses = st.tuples(st.floats(-20, 90), st.floats(-180, 180), st.floats(0.3, 8)).map(Pose.stated)
lenses = st.sampled_from([WOODSCAPE_FRONT, FOLDING])


def all_views(lens, pose, side=640):
    size, circle = (lens.width, lens.height), Circle(lens.width * 0.45, lens.height / 2, 300)
    ceiling = layouts.ceiling(circle, seen_region(size, circle, None), side)
    return [*layouts.tiles(size, side), *ceiling, *layouts.upright(lens, pose, side)]


@given(lenses, poses)
def test_points_map_through_every_view_and_back(lens, pose):
    region = seen_region((lens.width, lens.height), None, lens).buffer(-2)
    for view in all_views(lens, pose):
        points = np.random.default_rng(0).uniform(0, view.size, (60, 2))
        points = points[shapely.contains_xy(region, view.to_frame(points))]
        there = view.to_frame(points)
        np.testing.assert_allclose(view.from_frame(there), points, atol=0.05)
        np.testing.assert_allclose(view.to_frame(view.from_frame(there)), there, atol=0.05)


def test_a_views_pixels_are_where_its_map_says():
    y, x = np.indices((483, 640)) + 0.5
    frame = np.dstack([x, y, np.zeros_like(x)]).astype(np.float32)
    views = all_views(WOODSCAPE_FRONT.resized(640, 483), Pose.stated((50, 10, 2)), 160)
    for view, picture in zip(views, render(views, frame), strict=True):
        inside = ((view.source > 8) & (view.source < (632, 475))).all(2)
        np.testing.assert_allclose(picture[inside][:, :2], view.source[inside], atol=0.3)


@given(lenses, st.floats(-10, 35), st.floats(-180, 180))
def test_a_post_stands_upright_in_upright_views(lens, pitch, roll):
    pose, shown = Pose.stated((pitch, roll, 1.5)), 0
    post = np.array([[5, 1, 0.3], [5, 1, 1.8]]) - pose.translation
    for view in layouts.upright(lens, pose, 640):
        foot, head = points = view.from_frame(lens.project(post @ pose.axes))
        if ((points > 0) & (points < view.size)).all():
            shown += 1
            assert head[0] == pytest.approx(foot[0], abs=0.01) and head[1] < foot[1]
    assert shown >= 2


def test_a_steep_camera_also_gets_views_of_the_ground():
    level, steep = (layouts.upright(WOODSCAPE_FRONT, Pose.stated((p, 0, 3)), 640) for p in (39, 40))
    assert len(steep) > 2 * len(level)


def test_up_is_away_from_the_middle_in_ceiling_views():
    circle = Circle(400, 520, 450)
    for view in layouts.ceiling(circle, seen_region((1000, 900), circle, None), 640):
        middle, top = view.to_frame(np.multiply(view.size, [[0.5, 0.5], [0.5, 0]])) - circle[:2]
        assert top / np.hypot(*top) == pytest.approx(middle / np.hypot(*middle))
        assert np.hypot(*top) > np.hypot(*middle)


@given(st.integers(40, 5000), st.integers(40, 5000), st.floats(0.3, 0.7), st.floats(0.3, 0.8))
def test_tiles_and_ceiling_views_cover_what_the_lens_sees(width, height, x, share):
    size, circle = (width, height), Circle(x * width, height / 2, share * max(width, height))
    region = seen_region(size, circle, None)
    points = np.random.default_rng(0).uniform(0, size, (200, 2))
    layout = [(layouts.tiles(size, 640), 1), (layouts.ceiling(circle, region, 640), 0.95)]
    for views, least in layout[: 1 + (max(size) < 2 * min(size))]:
        seen = points[shapely.contains_xy(region, points)]
        held = [((v.from_frame(seen) >= 0) & (v.from_frame(seen) <= v.size)).all(1) for v in views]
        assert np.any(held, 0).mean() >= least and len(views) <= 64


def test_a_stated_pose_is_woodscapes_extrinsic(tmp_path):
    path = tmp_path / 'a.json'
    extrinsic = dict(quaternion=[-0.5, 0.5, -0.5, 0.5], translation=[3.7, 0, 0.7])
    path.write_text(json.dumps(dict(extrinsic=extrinsic)))
    np.testing.assert_allclose(read_pose(path).axes, Pose.stated((0, 0, 0.7)).axes, atol=1e-12)
    right, _, forward = Pose.stated((30, 0, 1)).axes.T
    assert forward == pytest.approx([0.75**0.5, 0, -0.5]) and right == pytest.approx([0, -1, 0])
    assert Pose.stated((0, 90, 1)).axes[:, 0] == pytest.approx([0, 0, -1])  # Its right side dips.


@pytest.mark.parametrize(
    ('extrinsic', 'cause'),
    [
        (dict(quaternion=[0, 0, 1], translation=[0, 0, 1]), 'quaternion must be 4'),
        (dict(quaternion=[0, 0, 0, 0], translation=[0, 0, 1]), 'all zeros'),
        (dict(quaternion=[0, 0, 0, 1], translation=[0, 0, -1]), 'above the ground'),
        (dict(quaternion=[0, 0, 0, 1]), "'translation' is missing"),
    ],
)
def test_a_bad_extrinsic_is_named(tmp_path, extrinsic, cause):
    (tmp_path / 'a.json').write_text(json.dumps(dict(extrinsic=extrinsic)))
    with pytest.raises(InputError, match=f'a.json: .*{cause}'):
        read_pose(tmp_path / 'a.json')


@given(st.floats(-10, 60), st.floats(-90, 90), st.integers(0, 99))
def test_with_a_pose_a_warped_photo_stands_on_the_horizon(pitch, roll, seed):
    pose = Pose.stated((pitch, roll, 1))
    view = RandomViews(WOODSCAPE_FRONT, pose=pose).draw((64, 48), np.random.default_rng(seed))
    assert (pose.axes @ view.rotation)[:, 1] == pytest.approx([0, 0, -1], abs=1e-6)
