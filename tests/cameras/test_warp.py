import cv2
import numpy as np
import pytest
import shapely
from hypothesis import example, given
from hypothesis import strategies as st
from painted import SIZE, painted_ious, painted_photo

from mmcrrs.cameras.lens import WOODSCAPE_FRONT, OpenCVFisheyeLens, PolynomialLens
from mmcrrs.cameras.warp import RandomViews, View, warp_image, warp_outlines
from mmcrrs.errors import InputError
from mmcrrs.geometry.outlines import as_outlines

FRONT = WOODSCAPE_FRONT.resized(480, 362)
OPENCV = OpenCVFisheyeLens(480, 360, 135, 131, 246.2, 171.4, (0.02, -0.01, 0.002, -0.0001), 0.5)
# The radius of these two stops growing inside the frame: at 74 and at 105 degrees.
NARROW = OpenCVFisheyeLens(200, 160, 80, 80, 99.5, 79.5, (-0.2, 0, 0, 0))
FOLDING = OpenCVFisheyeLens(200, 160, 60, 60, 99.5, 79.5, (-0.1, 0, 0, 0))
# This one's frame reaches straight behind it.
ALL_ROUND = PolynomialLens(200, 200, (30,))
PHOTO = shapely.box(0, 0, *SIZE)


def view_of(lens, field_of_view=120, tilt=0, bearing=0, size=SIZE):
    return View(lens, size, *np.radians([field_of_view, tilt, bearing]))


@pytest.mark.parametrize('lens', [FRONT, OPENCV], ids=['polynomial', 'opencv'])
def test_outlines_keep_to_their_pixels_out_to_the_rim(lens):
    ious, angles = [], []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        photo, outlines = painted_photo(rng)
        view = RandomViews(lens).draw(SIZE, rng)
        warped = warp_outlines(outlines, view)
        assert shapely.is_valid(warped).all()
        for outline, iou in painted_ious(warp_image(photo, view), warped, range(3)):
            ious.append(iou)
            angles.append(np.degrees(lens.angles(outline.centroid.coords[0])))
    assert min(ious) >= 0.95
    assert np.histogram(angles, [0, 30, 60, 90, 180])[0].min() >= 3


def test_outlines_land_where_opencv_projects_them():
    lens = OpenCVFisheyeLens(480, 360, 135, 131, 246.2, 171.4, (0.02, -0.01, 0.002, -0.0001))
    triangle = np.array([[100.0, 80], [300, 120], [220, 250]])
    (warped,) = warp_outlines(as_outlines([shapely.Polygon(triangle)]), view_of(lens, 90, 30))
    rays = np.c_[triangle - np.divide(SIZE, 2), np.full(3, SIZE[0] / 2)]
    camera = np.array([[135, 0, 246.2], [0, 131, 171.4], [0, 0, 1]])
    turn = np.array([0, np.radians(30), 0])
    expected = cv2.fisheye.projectPoints(
        rays[None], turn, np.zeros(3), camera, np.array(lens.distortion)
    )[0][0]
    vertices = shapely.multipoints(shapely.get_coordinates(warped))
    assert shapely.distance(shapely.points(expected + 0.5), vertices).max() < 1e-6


def test_a_long_straight_edge_bends_with_its_pixels():
    photo = np.zeros((SIZE[1], SIZE[0], 3), np.uint8)
    photo[30:110, 20:380, 0] = 255
    bar, view = shapely.box(20, 30, 380, 110), view_of(FRONT, 130)
    (warped,) = warp_outlines(as_outlines([bar]), view)
    rays = np.c_[shapely.get_coordinates(bar), np.ones(5)] @ np.linalg.inv(view.matrix).T
    corners_only = shapely.Polygon(FRONT.project(rays))
    (_, bent), (_, straight) = painted_ious(warp_image(photo, view), [warped, corners_only], [0, 0])
    assert bent > 0.98
    assert straight < 0.6


@given(
    lens=st.sampled_from([NARROW, FOLDING, ALL_ROUND]),
    field_of_view=st.floats(20, 160),
    tilt=st.floats(0, 180),
    bearing=st.floats(0, 360),
)
@example(lens=FOLDING, field_of_view=160, tilt=180, bearing=0)  # Round the blind spot.
def test_nothing_wraps_round_from_beyond_the_lens(lens, field_of_view, tilt, bearing):
    view = view_of(lens, field_of_view, tilt, bearing)
    (outline,) = warp_outlines(as_outlines([PHOTO]), view)
    lit = warp_image(np.full(SIZE[::-1], 255, np.uint8), view, (0, 0, 0)) > 127
    y, x = np.mgrid[: lens.height, : lens.width] + 0.5
    wrong = lit != shapely.contains_xy(outline, x, y)
    assert outline.is_valid
    assert (shapely.distance(shapely.points(x[wrong], y[wrong]), outline.boundary) < 0.3).all()


def test_what_lies_behind_the_lens_is_empty():
    view = view_of(NARROW, 60, 170)
    assert warp_outlines(as_outlines([PHOTO]), view)[0].is_empty
    assert (warp_image(np.zeros((300, 400, 3), np.uint8), view) == 114).all()
    assert warp_outlines(as_outlines([]), view).shape == (0,)


def test_holes_and_parts_survive():
    ring = shapely.box(100, 80, 200, 200) - shapely.box(130, 110, 170, 160)
    (warped,) = warp_outlines(as_outlines([ring | shapely.box(250, 80, 300, 200)]), view_of(FRONT))
    assert sorted(len(part.interiors) for part in warped.geoms) == [0, 1]


@pytest.mark.parametrize('size', [(1001, 777), (40_000, 300)])
def test_stripes_finer_than_a_pixel_turn_grey(size):
    photo = np.zeros(size[::-1], np.uint8)
    photo[:, ::2] = 200
    view = view_of(FRONT.resized(256, 193), 140, 20, 30, size=size)
    image = warp_image(photo, view, (0, 0, 0))
    (frame,) = warp_outlines(
        as_outlines([shapely.box(0.1 * size[0], 0, 0.9 * size[0], size[1])]), view
    )
    y, x = np.mgrid[:193, :256] + 0.5
    values = image[shapely.contains_xy(frame.buffer(-0.05), x, y)]
    assert len(values) > 20
    assert np.abs(values - 100.0).max() <= 2


def test_detail_that_fits_stays_sharp_where_the_other_axis_shrinks():
    photo = np.zeros(SIZE[::-1], np.uint8)
    photo[np.arange(SIZE[1]) % 12 < 6] = 200
    view = view_of(FRONT, 140)
    x, y = FRONT.project([np.sin(1.15), 0, np.cos(1.15)]).astype(int)
    assert np.ptp(warp_image(photo, view)[y - 10 : y + 10, x]) > 180


def test_default_views_fill_the_frame_and_reach_every_zone():
    rng = np.random.default_rng(0)
    views = [RandomViews(FRONT).draw(SIZE, rng) for _ in range(100)]
    areas = [warp_outlines(as_outlines([PHOTO]), view)[0].area for view in views]
    assert np.mean(areas) > 0.25 * FRONT.width * FRONT.height
    tilts = np.degrees([view.tilt for view in views])
    assert np.histogram(tilts, [0, 30, 60, 95])[0].min() > 15


@pytest.mark.parametrize(
    ('lens', 'options', 'message'),
    [
        (FRONT, dict(field_of_view=(100, 180)), 'field_of_view'),
        (FRONT, dict(field_of_view=90), 'field_of_view'),
        (FRONT, dict(max_tilt=-1), 'max_tilt'),
        (FRONT.resized(5000, 4000), {}, '4096'),
    ],
)
def test_bad_settings_are_refused(lens, options, message):
    with pytest.raises(InputError, match=message):
        RandomViews(lens, **options)
