import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from shapely import affinity

from mmcrrs.geometry.fits import fit_ellipses, fit_ious
from mmcrrs.geometry.outlines import as_outlines


def fits_of(outline):
    return {name: values[0] for name, values in fit_ious(as_outlines([outline])).items()}


def test_a_long_bar_needs_many_rays():
    fits = fits_of(shapely.box(0, 0, 200, 20))
    rays = [fits[f'{count} rays'] for count in (24, 36, 72)]
    assert rays == pytest.approx([0.687, 0.784, 0.973], abs=5e-4)
    assert fits['box'] == fits['rotated box'] == pytest.approx(1)
    # A square and the disc of its area, stretched: four segments of the disc stick out.
    radius = 1 / np.sqrt(np.pi)
    outside = 4 * (radius**2 * np.arccos(0.5 / radius) - 0.5 * np.sqrt(radius**2 - 0.25))
    assert fits['ellipse'] == pytest.approx((1 - outside) / (1 + outside), abs=1e-3)


def test_a_turned_square_fills_half_its_box():
    fits = fits_of(affinity.rotate(shapely.box(0, 0, 10, 10), 45))
    assert (fits['box'], fits['rotated box']) == pytest.approx((0.5, 1))


@given(st.floats(1, 300), st.floats(1, 300), st.floats(0, 180), st.floats(-5000, 5000))
def test_an_ellipse_fits_itself(a, b, angle, offset):
    ellipse = affinity.scale(shapely.Point(offset, 7).buffer(1, 64), a, b)
    assert fits_of(affinity.rotate(ellipse, angle))['ellipse'] > 0.998


def test_an_ellipse_counts_holes_and_parts_as_pixels_do():
    outline = shapely.box(0, 0, 60, 30).difference(shapely.box(5, 5, 30, 20))
    outline = outline.union(shapely.box(70, 40, 90, 60))
    (ellipse,) = fit_ellipses(as_outlines([outline]))
    points = np.mgrid[-30:130:0.25, -30:100:0.25].reshape(2, -1) + 0.125
    own, fitted = (points[:, shapely.contains_xy(s, *points)] for s in (outline, ellipse))
    assert fitted.shape[1] == pytest.approx(own.shape[1], rel=3e-3)
    assert fitted.mean(1) == pytest.approx(own.mean(1), abs=0.02)
    shapes = [np.cov(p) / np.trace(np.cov(p)) for p in (fitted, own)]
    assert shapes[0] == pytest.approx(shapes[1], abs=2e-3)
