import numpy as np
import pytest
import shapely
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import random_stars, shapely_iou

from mmcrrs.geometry import (
    outlines_to_rings,
    overlap,
    overlap_torch,
    pixel_iou,
    polygon_iou,
    star_to_polygon,
)
from mmcrrs.geometry.outlines import as_outlines

SQUARE = [(0, 0), (2, 0), (2, 2), (0, 2)]
HARD_PAIRS = {
    'equal': (SQUARE, SQUARE),
    'vertical edges': (SQUARE, [(1, 1), (3, 1), (3, 3), (1, 3)]),
    'touching along an edge': (SQUARE, [(2, 0), (4, 0), (4, 2), (2, 2)]),
    'touching at a corner': (SQUARE, [(2, 2), (3, 2), (3, 3)]),
    'collinear edges': (SQUARE, [(1, 0), (5, 0), (5, 2), (1, 2)]),
    'vertices on edges': (SQUARE, [(1, 0), (2, 1), (1, 2), (0, 1)]),
    'almost vertical': (SQUARE, [(1, -1), (1 + 1e-13, 3), (-1, 3), (-1, -1)]),
    'other winding': (SQUARE, [(1, 3), (3, 3), (3, 1), (1, 1)]),
    'padded': ([*SQUARE, (0, 2), (0, 2)], [(1, 1), (3, 1), (3, 3), (3, 3), (3, 3)]),
    'far from the origin': (np.add(SQUARE, 1e6), np.add(SQUARE, 1e6 + 0.5)),
    'tiny': (np.multiply(SQUARE, 1e-7), np.multiply(SQUARE, 2e-7)),
    'one above the other': (SQUARE, np.add(SQUARE, (0, 5))),
    'in the notch of a U': (
        [(0, 0), (6, 0), (6, 6), (4, 6), (4, 2), (2, 2), (2, 6), (0, 6)],
        [(1, 3), (5, 3), (5, 5), (1, 5)],
    ),
}


@pytest.fixture(params=['fused', 'torch'])
def path(request, monkeypatch):
    """Runs a test on the CPU kernel, and again on the path that other devices take."""
    monkeypatch.setattr(overlap, '_is_fused', lambda tensor: request.param == 'fused')


def rings(*polygons):
    return torch.tensor(np.array(polygons, float))


def random_polygons(seed, count, num_rays=24, spread=20.0):
    return star_to_polygon(random_stars(np.random.default_rng(seed), count, num_rays, spread))


@pytest.mark.parametrize('name', HARD_PAIRS)
@pytest.mark.parametrize('aligned', [True, False])
def test_hard_pairs_match_shapely(path, name, aligned):
    a, b = HARD_PAIRS[name]
    expected = shapely_iou(shapely.Polygon(a), shapely.Polygon(b))
    assert polygon_iou(rings(a), rings(b), aligned).item() == pytest.approx(expected, abs=1e-9)
    assert polygon_iou(rings(b), rings(a), aligned).item() == pytest.approx(expected, abs=1e-9)


@given(seed=st.integers(0, 2**32), rays_a=st.integers(3, 40), rays_b=st.integers(3, 40))
def test_all_pairs_of_random_stars_match_shapely(path, seed, rays_a, rays_b):
    a, b = random_polygons(seed, 9, rays_a, 60), random_polygons(seed + 1, 11, rays_b, 60)
    expected = shapely_iou(shapely.polygons(a)[:, None], shapely.polygons(b))
    np.testing.assert_allclose(polygon_iou(torch.tensor(a), torch.tensor(b)), expected, 0, 1e-9)


@given(
    st.lists(st.tuples(*[st.integers(0, 4)] * 2, *[st.integers(1, 3)] * 2), min_size=4, max_size=8)
)
def test_holes_parts_and_coinciding_edges_match_shapely(path, cells):
    boxes = [shapely.box(x, y, x + w, y + h) for x, y, w, h in cells]
    frame = shapely.box(-1, -1, 8, 8) - boxes[0]
    outlines = as_outlines([shapely.union_all(boxes[::2]), shapely.union_all(boxes[1::2]), frame])
    packed = torch.tensor(outlines_to_rings(outlines))
    # A copy, since Shapely 2.1 cannot take an array together with a view of it.
    expected = shapely_iou(outlines[:, None].copy(), outlines)
    np.testing.assert_allclose(polygon_iou(packed, packed), expected, 0, 1e-9)


@pytest.mark.parametrize('aligned', [True, False])
@pytest.mark.parametrize('flip', [False, True])
def test_gradient_matches_finite_differences(path, aligned, flip):
    a, b = torch.tensor(random_polygons(0, 3, 8)), torch.tensor(random_polygons(1, 3, 11))
    inputs = ((a.flip(1) if flip else a).requires_grad_(), b.requires_grad_())
    assert torch.autograd.gradcheck(lambda x, y: polygon_iou(x, y, aligned), inputs)


def test_gradient_at_vertical_edges(path):
    a, b = (rings(ring).requires_grad_() for ring in HARD_PAIRS['vertical edges'])
    assert torch.autograd.gradcheck(polygon_iou, (a, b))
    polygon_iou(a, b).sum().backward()
    assert a.grad[0, 1:3, 0].tolist() == pytest.approx([0.020, 0.102], abs=5e-4)


def test_gradient_with_padding(path):
    a, b = (rings(ring).requires_grad_() for ring in ([*SQUARE, (0, 2)], np.add(SQUARE, (-1, 1))))
    assert torch.autograd.gradcheck(polygon_iou, (a, b))


def test_equal_and_disjoint_polygons_have_no_gradient(path):
    a = torch.tensor(random_polygons(0, 2), requires_grad=True)
    b = a.detach() + torch.tensor([0.0, 500.0])[:, None, None]
    iou = polygon_iou(a, b, aligned=True)
    iou.sum().backward()
    assert iou.tolist() == pytest.approx([1, 0], abs=1e-12)
    assert a.grad.abs().max() < 1e-12


def test_the_two_paths_agree_in_float32(monkeypatch):
    a, b = (torch.tensor(random_polygons(seed, 200) + 1000).float() for seed in (0, 1))
    results = []
    monkeypatch.setattr(overlap_torch, 'MAX_EDGE_PAIRS', 24 * 24 * 70)  # Several chunks.
    for fused in (True, False):
        monkeypatch.setattr(overlap, '_is_fused', lambda tensor, fused=fused: fused)
        x, y = a.clone().requires_grad_(), b.clone().requires_grad_()
        iou = polygon_iou(x, y, aligned=True)
        results.append((iou, *torch.autograd.grad(iou.sum(), (x, y))))
    torch.testing.assert_close(*results, atol=1e-5, rtol=0)


@pytest.mark.parametrize('dtype', [torch.float16, torch.bfloat16])
def test_half_precision_does_not_overflow(path, dtype):
    a = (rings(SQUARE) * 256).to(dtype).requires_grad_()
    with torch.autocast('cpu', torch.bfloat16):
        iou = polygon_iou(a, a.detach() + 256)
    iou.sum().backward()
    assert iou.dtype == torch.float32
    assert iou.item() == pytest.approx(1 / 7)
    assert a.grad.isfinite().all()


def test_empty_inputs_and_empty_polygons(path):
    none = torch.zeros(0, 4, 2, requires_grad=True)
    assert polygon_iou(none, rings(SQUARE)).shape == (0, 1)
    polygon_iou(none, none, aligned=True).sum().backward()
    point = torch.ones(1, 3, 2, requires_grad=True)
    iou = polygon_iou(point, point, aligned=True)
    iou.backward()
    assert iou.item() == 0
    assert point.grad.isfinite().all()


@pytest.mark.parametrize('aligned', [True, False])
def test_nan_is_not_hidden(path, aligned):
    assert polygon_iou(rings([*SQUARE[:3], (np.nan, 2)]), rings(SQUARE), aligned).isnan().all()


def test_wrong_shapes_are_named():
    with pytest.raises(ValueError, match=r'b must have shape \(n, V, 2\).*\(4, 2\)'):
        polygon_iou(rings(SQUARE), rings(SQUARE)[0])
    with pytest.raises(ValueError, match='got 1, 2'):
        polygon_iou(rings(SQUARE), rings(SQUARE, SQUARE), aligned=True)


def test_the_torch_path_needs_no_values():
    """On the meta device, anything that would wait for a GPU raises."""
    a = torch.empty(5, 24, 2, device='meta', requires_grad=True)
    polygon_iou(a, a.detach(), aligned=True).sum().backward()
    assert a.grad.shape == a.shape
    assert overlap_torch.signed_area(a).shape == (5,)


@pytest.mark.skipif(not torch.cuda.is_available(), reason='needs a GPU')
def test_cuda_agrees_with_the_cpu():
    a, b = (torch.tensor(random_polygons(seed, 50)) for seed in (0, 1))
    results = []
    for device in ('cpu', 'cuda'):
        x = a.to(device).requires_grad_()
        iou = polygon_iou(x, b.to(device))
        results.append((iou.cpu(), torch.autograd.grad(iou.sum(), x)[0].cpu()))
    torch.testing.assert_close(*results, atol=1e-9, rtol=0)


def test_pixel_counting_approaches_the_exact_value():
    stars = random_stars(np.random.default_rng(0), 8) * 2
    for a, b in zip(stars[::2], stars[1::2], strict=True):
        exact = shapely_iou(*shapely.polygons(star_to_polygon(np.stack([a, b]))))
        assert pixel_iou(a, b) == pytest.approx(exact, abs=0.005)
