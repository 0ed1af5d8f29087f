import numpy as np
import pytest
import shapely
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from support import random_stars

from mmcrrs.geometry import (
    clip_outlines,
    mask_to_outline,
    polygon_iou,
    rings_to_outlines,
    star_to_polygon,
)
from mmcrrs.geometry.outlines import (
    as_outlines,
    outline_edges,
    outlines_to_fixed_rings,
    outlines_to_rings,
)
from mmcrrs.geometry.raster import covered_cells


def outline(*rings):
    return rings_to_outlines([[np.array(ring, float) for ring in rings]])


def test_clipping_cuts_the_shape_and_does_not_clamp_it():
    assert clip_outlines(outline([(-50, 0), (50, 0), (50, 100)]), 100, 100)[0].area == 3750
    through_a_vertex = outline(np.subtract([(1, 5), (5, 0), (5, 5), (3, 3)], 1))
    assert clip_outlines(through_a_vertex, 3, 3)[0].area == pytest.approx(2.025)


def test_clipping_leaves_no_lines():
    hook = outline([(5, 2), (15, 2), (15, 8), (10, 8), (10, 6), (12, 6), (12, 4), (5, 4)])
    clipped = clip_outlines(hook, 10, 10)[0]
    assert clipped.geom_type.endswith('Polygon')
    assert clipped.bounds == (5, 2, 10, 4)


def test_untidy_rings_are_repaired_or_emptied():
    assert outline([(0, 0), (2, 2), (2, 0), (0, 2)])[0].area == 2
    overlapping = [(0, 0), (2, 0), (2, 2), (0, 2)], [(1, 1), (3, 1), (3, 3), (1, 3)]
    assert outline(*overlapping)[0].area == 7
    for ring in ([], [(1, 1)], [(0, 0), (5, 5)], [(0, 0), (1, 1), (2, 2)], [(1, 1)] * 3):
        assert outline(ring)[0].is_empty
    with pytest.raises(ValueError, match='not a finite number'):
        outline([(0, 0), (np.nan, 1), (1, 1)])


@given(arrays(bool, (7, 9), fill=st.nothing()))
def test_a_mask_outline_holds_exactly_its_pixels(mask):
    shape = mask_to_outline(mask)
    y, x = np.indices(mask.shape) + 0.5
    assert shape.is_valid
    assert shape.area == mask.sum()
    np.testing.assert_array_equal(shapely.contains_xy(shape, x, y), mask)


@given(st.integers(0, 2**32), st.sampled_from([8, 32]))
def test_covered_cells_match_shapely(seed, stride):
    a, b, c, d = shapely.polygons(
        star_to_polygon(random_stars(np.random.default_rng(seed), 4, 7, 90))
    )
    outlines, image = as_outlines([a.buffer(30) - a, b, c | d]), np.array([0, 0, 2])
    edges, owner = outline_edges(outlines)
    size = (160 // stride, 192 // stride)
    found = covered_cells(torch.tensor(edges), torch.tensor(image[owner]), 3, size, stride)
    y, x = (np.indices(size) + 0.5) * stride
    expected = [
        shapely.contains_xy(shapely.union_all(outlines[image == i]), x, y) for i in range(3)
    ]
    np.testing.assert_array_equal(found, expected)


def fixed_iou(geometries, vertices):
    outlines = as_outlines(geometries)
    rings = outlines_to_fixed_rings(outlines, vertices)
    assert rings.shape == (len(outlines), vertices, 2)
    return polygon_iou(torch.tensor(rings), torch.tensor(outlines_to_rings(outlines)), aligned=True)


def test_fixed_rings_are_exact_if_they_fit_and_close_if_not():
    frame = shapely.box(0, 0, 9, 9) - shapely.box(2, 2, 5, 7) | shapely.box(20, 0, 25, 5)
    disc = mask_to_outline(np.hypot(*np.indices((300, 300)) - 150) < 140)
    exact, close = fixed_iou([frame, disc], 96)
    assert exact == pytest.approx(1)
    assert 0.99 < close < 1
    assert len(fixed_iou([], 96)) == 0


@given(arrays(bool, (24, 24), elements=st.booleans(), fill=st.nothing()))
def test_any_cloud_of_specks_fits_a_fixed_ring(mask):
    mask[0, 0] = True
    assert fixed_iou([mask_to_outline(mask)], 16) > 0


def test_a_thin_row_of_specks_becomes_its_hull():
    row = shapely.union_all([shapely.Point(5 * i, 0).buffer(1) for i in range(40)])
    assert fixed_iou([row], 16) == pytest.approx(row.area / row.convex_hull.area, abs=0.05)
