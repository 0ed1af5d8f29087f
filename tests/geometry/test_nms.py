import numpy as np
import pytest
import shapely
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support import random_stars, shapely_iou

from mmcrrs.geometry import nms, polygon_nms, star_to_polygon


@settings(max_examples=15)
@given(st.integers(0, 2**32), st.floats(0.05, 0.6), st.sampled_from([None, 9]))
def test_matches_a_plain_loop_over_shapely(monkeypatch, seed, threshold, max_kept):
    monkeypatch.setattr(nms, 'BLOCK', 8)
    rng = np.random.default_rng(seed)
    polygons = star_to_polygon(random_stars(rng, 40, 12, spread=40))
    scores, labels = rng.integers(0, 20, 40) / 20, rng.integers(0, 2, 40)
    shapes, expected = shapely.polygons(polygons), []
    for i in np.argsort(-scores, kind='stable'):
        rivals = [j for j in expected if labels[j] == labels[i]]
        if not (shapely_iou(shapes[i], shapes[rivals]) > threshold).any():
            expected.append(i)
    kept = polygon_nms(*map(torch.tensor, (polygons, scores, labels)), threshold, max_kept)
    assert kept.tolist() == expected[:max_kept]


def test_keeps_disjoint_bars_with_overlapping_boxes_and_drops_a_duplicate():
    bar = torch.tensor([[0.0, 0], [5, 0], [100, 95], [100, 100], [95, 100], [0, 5]])
    bars = torch.stack([bar, bar + torch.tensor([17.0, 0]), bar])
    boxes = shapely.envelope(shapely.polygons(bars.numpy()))
    assert shapely_iou(boxes[0], boxes[1]) > 0.7
    assert polygon_nms(bars, torch.tensor([0.7, 0.8, 0.9]), torch.zeros(3), 0.5).tolist() == [2, 1]


def test_copies_of_one_object_cost_linear_work(monkeypatch):
    pairs, exact = [], nms.ring_iou
    monkeypatch.setattr(nms, 'ring_iou', lambda *args: pairs.append(len(args[2])) or exact(*args))
    copies = star_to_polygon(torch.full((5000, 26), 30.0))
    assert len(polygon_nms(copies, torch.rand(5000), torch.zeros(5000), 0.5)) == 1
    assert sum(pairs) < 5000 + nms.BLOCK**2


def test_empty_and_wrong_input():
    assert polygon_nms(torch.zeros(0, 24, 2), torch.zeros(0), torch.zeros(0), 0.5).tolist() == []
    with pytest.raises(ValueError, match=r'must have shape \(2,\)'):
        polygon_nms(torch.zeros(2, 24, 2), torch.zeros(3), torch.zeros(2), 0.5)
