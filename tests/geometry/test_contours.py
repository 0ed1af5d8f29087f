import numpy as np
import pytest
import shapely
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import box_ring, random_stars, shapely_iou

from mmcrrs.geometry import star_to_polygon
from mmcrrs.geometry.contours import contour_iou, resample
from mmcrrs.geometry.rings import untangle

SEEDS = st.integers(0, 10_000)


def simple_rings(seed, count=4, rays=12):
    return star_to_polygon(torch.tensor(random_stars(np.random.default_rng(seed), count, rays)))


@given(SEEDS, st.integers(3, 40))
def test_resampled_points_lie_at_equal_steps_along_the_ring(seed, vertices):
    rings = simple_rings(seed)
    lines = shapely.linearrings(rings.numpy())[:, None]
    points = shapely.line_interpolate_point(lines, np.arange(vertices) / vertices, normalized=True)
    found = resample(rings, vertices).reshape(-1, 2)
    np.testing.assert_allclose(found, shapely.get_coordinates(points), atol=1e-4)


@given(SEEDS)
def test_a_simple_ring_has_its_plain_iou(seed):
    a, b = simple_rings(seed), simple_rings(seed + 1)
    expected = shapely_iou(*map(shapely.polygons, (a.numpy(), b.numpy())))
    np.testing.assert_allclose(contour_iou(a, b), expected, atol=1e-9)


def test_going_round_twice_is_worse_than_going_round_once():
    square = torch.tensor([box_ring(0, 0, 10, 10)]).double()
    assert contour_iou(square, square).item() == pytest.approx(1)
    assert contour_iou(square.repeat(1, 2, 1), square).item() == pytest.approx(2 / (4 + 1 - 2))


def test_its_gradient_matches_finite_differences_also_where_the_ring_crosses_itself():
    rings, truth = simple_rings(0), simple_rings(1)
    rings[:2] = rings[:2, [0, 1, 3, 2, *range(4, 12)]]
    assert not shapely.is_valid(shapely.polygons(rings[:2].numpy())).all()
    assert torch.autograd.gradcheck(lambda r: contour_iou(r, truth), rings.requires_grad_())


@given(SEEDS, st.sampled_from([0, 1e-4, 1, 300]), st.booleans())
def test_any_ring_becomes_a_valid_one(seed, spread, on_a_grid):
    points = np.random.default_rng(seed).normal(size=(5, 16, 2))
    rings = torch.tensor(1000 + spread * (points.round() if on_a_grid else points)).float()
    found = torch.from_numpy(untangle(rings.numpy()))
    assert found.shape == rings.shape and shapely.is_valid(shapely.polygons(found.numpy())).all()


def test_a_valid_ring_stays_and_a_bow_tie_keeps_its_larger_loop():
    rings = torch.tensor([box_ring(0, 0, 4, 4), [[0, 0], [4, 4], [4, -2], [0, 2]]]).double()
    found = torch.from_numpy(untangle(rings.numpy()))
    assert torch.equal(found[0], rings[0])
    assert shapely.Polygon(found[1]).equals(shapely.Polygon([[1, 1], [4, 4], [4, -2]]))
