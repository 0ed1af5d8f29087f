import numpy as np
import pytest
import shapely
import torch
from hypothesis import given
from hypothesis import strategies as st
from shapely import affinity
from support import random_stars, shapely_iou

from mmcrrs.geometry import outline_to_star, ray_directions, star_to_polygon


def blob(seed):
    """A concave outline, often in parts or with a hole."""
    rng = np.random.default_rng(seed)
    a, b, c = shapely.polygons(star_to_polygon(random_stars(rng, 3, 9, spread=40)))
    return (a | b) - affinity.scale(c, 0.4, 0.4)


def test_worked_rectangle_and_ellipse():
    star = outline_to_star(shapely.box(0, 0, 200, 100))
    assert star[:9] == pytest.approx(
        [100, 50, 100, 103.53, 100, 70.71, 57.74, 51.76, 50], abs=0.005
    )
    ellipse = affinity.scale(shapely.Point(0, 0).buffer(50, 256), 2, 1)
    assert outline_to_star(ellipse)[[2, 5, 8]] == pytest.approx([100, 63.25, 50], abs=0.005)


def test_rays_run_clockwise_on_screen():
    tips = star_to_polygon(np.array([10.0, 20, 1, 2, 3, 4]))
    assert tips.tolist() == [[11, 20], [10, 22], [7, 20], [10, 16]]
    assert star_to_polygon(torch.tensor([[10.0, 20, 1, 2, 3, 4]]))[0].tolist() == tips.tolist()


@given(st.integers(0, 2**32), st.sampled_from([3, 5, 12, 24, 36]))
def test_radii_are_the_farthest_crossings_that_shapely_finds(seed, num_rays):
    outline = blob(seed)
    star, centre = outline_to_star(outline, num_rays), shapely.get_coordinates(outline.centroid)[0]
    expected = []
    for direction in ray_directions(num_rays):
        hits = shapely.get_coordinates(
            shapely.LineString([centre, centre + 1e3 * direction]) & outline
        )
        expected.append(np.linalg.norm(hits - centre, axis=1).max(initial=0))
    if any(expected):
        expected = np.maximum(expected, 0.05 * outline.area**0.5)
        np.testing.assert_allclose(star, [*centre, *expected], atol=1e-7)


@given(st.integers(0, 2**32))
def test_a_flip_mirrors_the_rays_and_ring_order_changes_nothing(seed):
    outline = blob(seed)
    radii = outline_to_star(outline)[2:]
    flipped = outline_to_star(affinity.scale(outline, -1, 1))[2:]
    np.testing.assert_allclose(flipped[(12 - np.arange(24)) % 24], radii, atol=1e-7)
    np.testing.assert_allclose(outline_to_star(outline.reverse())[2:], radii, atol=1e-7)


def test_rays_that_miss_take_the_floor():
    notched = shapely.box(0, 0, 100, 100) - shapely.box(20, 20, 100, 80)
    star = outline_to_star(notched)
    assert star[:2] == pytest.approx([40.77, 50], abs=0.005)
    assert np.flatnonzero(star[2:] == 0.05 * notched.area**0.5).tolist() == [0, 1, 23]


def test_parts_in_any_order_and_holes():
    parts = [shapely.box(0, 0, 40, 30), shapely.box(46, 0, 100, 30)]
    star = outline_to_star(shapely.MultiPolygon(parts))
    np.testing.assert_allclose(outline_to_star(shapely.MultiPolygon(parts[::-1])), star)
    assert star[2] + star[14] == pytest.approx(100)
    ring = shapely.Point(0, 0).buffer(50, 96) - shapely.Point(0, 0).buffer(20, 96)
    assert outline_to_star(ring)[2:] == pytest.approx([50] * 24)


def test_when_every_ray_misses_the_largest_part_is_used():
    large = shapely.box(1000, 130, 1003, 133)
    star = outline_to_star(shapely.MultiPolygon([shapely.box(0, 0, 2, 2), large]))
    np.testing.assert_allclose(star, outline_to_star(large))


@pytest.mark.parametrize(('num_rays', 'fit'), [(24, 0.687), (36, 0.784), (72, 0.973)])
def test_a_long_bar_fits_better_with_more_rays(num_rays, fit):
    bar = shapely.box(0, 0, 200, 20)
    polygon = shapely.Polygon(star_to_polygon(outline_to_star(bar, num_rays)))
    assert shapely_iou(bar, polygon) == pytest.approx(fit, abs=5e-4)


def test_degenerate_outlines():
    assert np.isfinite(outline_to_star(shapely.box(0, 0, 1, 1))).all()
    repeated = shapely.Polygon([(0, 0), (0, 0), (4, 0), (4, 4), (4, 4), (0, 4)])
    np.testing.assert_allclose(outline_to_star(repeated), outline_to_star(shapely.box(0, 0, 4, 4)))
    for empty in (
        shapely.Polygon(),
        shapely.Polygon([(0, 0), (1, 1), (2, 2)]),
        shapely.Point(0, 0),
    ):
        with pytest.raises(ValueError, match='without area'):
            outline_to_star(empty)
    with pytest.raises(ValueError, match='at least 3, got 2'):
        outline_to_star(repeated, 2)
