import math
import subprocess
import sys

import numpy as np
import pytest
import shapely
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support import ROOT, instances_of, shapely_iou

from mmcrrs.geometry import star_to_polygon
from mmcrrs.geometry.outlines import as_outlines, outline_edges
from mmcrrs.models import PolygonSimOTAAssigner
from mmcrrs.models.targets import Level, Predictions, gather_targets

LEVELS = [Level(8, 12, 8), Level(4, 6, 16), Level(2, 3, 32)]


def cells(levels):
    return [
        ((x + 0.5) * s, (y + 0.5) * s, s) for h, w, s in levels for y in range(h) for x in range(w)
    ]


def predictions(rng, images, levels=LEVELS, classes=3):
    centres = np.array(cells(levels))[:, :2] + rng.normal(0, 3, (images, len(cells(levels)), 2))
    stars = np.concatenate([centres, rng.uniform(12, 20, (*centres.shape[:2], 8))], 2)
    logits = rng.normal(0, 2, (*centres.shape[:2], classes + 1))
    return Predictions(*map(torch.tensor, (stars, logits[..., 1:], logits[..., 0])), levels)


def plain_simota(pred, image, objects, radius):
    """SimOTA for one image, an object and a prior at a time, with Shapely's IoU."""
    shapes = shapely.polygons(star_to_polygon(pred.stars[image].numpy()))
    scores = (pred.cls_logits[image].sigmoid() * pred.obj_logits[image, :, None].sigmoid()).sqrt()
    claims = {}
    for index, (star, (x1, y1, x2, y2), label) in enumerate(
        zip(objects.stars.tolist(), objects.bboxes.tolist(), objects.labels.tolist(), strict=True)
    ):
        truth, candidates = shapely.Polygon(star_to_polygon(np.array(star))), []
        for prior, (x, y, stride) in enumerate(cells(pred.levels)):
            if max(abs(x - star[0]), abs(y - star[1])) <= radius * stride:
                iou = shapely_iou(shapes[prior], truth)
                wrong = -sum(
                    math.log(p if c == label else 1 - p) for c, p in enumerate(scores[prior])
                )
                outside = not (x1 < x < x2 and y1 < y < y2)
                candidates.append((wrong - 3 * math.log(iou + 1e-7) + 1e4 * outside, prior, iou))
        k = max(1, int(sum(sorted(iou for *_, iou in candidates)[-10:])))
        for cost, prior, iou in sorted(candidates)[:k]:
            claims[prior] = min(claims.get(prior, (math.inf,)), (cost, index, iou))
    return {prior: claim[1:] for prior, claim in claims.items()}


@settings(max_examples=10)
@given(st.integers(0, 2**32), st.sampled_from([1.5, 2.0, 2.5]))
def test_matches_a_plain_simota(seed, radius):
    rng = np.random.default_rng(seed)
    batch = [
        instances_of(
            np.hstack([rng.uniform(0, (96, 64), (n, 2)), rng.uniform(12, 22, (n, 8))]),
            rng.integers(0, 3, n),
        )
        for n in (4, 0, 3)
    ]
    pred = predictions(rng, 3)
    found = PolygonSimOTAAssigner(radius).assign(pred, gather_targets(batch, [], LEVELS))
    expected = {
        image * len(cells(LEVELS)) + prior: (first + index, pytest.approx(iou, abs=1e-5))
        for image, first in ((0, 0), (2, 4))
        for prior, (index, iou) in plain_simota(pred, image, batch[image], radius).items()
    }
    assert len(found.prior) == len(expected)
    assert {p: (t, i) for p, t, i in zip(*(c.tolist() for c in found), strict=True)} == expected


@given(st.integers(0, 2**32), st.sampled_from([1, 3, 10]))
def test_ruling_candidates_out_changes_nothing(monkeypatch, seed, topk):
    monkeypatch.setattr('mmcrrs.models.assigner._bounds_pay', lambda _: True)
    rng, assigner = np.random.default_rng(seed), PolygonSimOTAAssigner(candidate_topk=topk)
    objects = instances_of(np.hstack([rng.uniform(0, 64, (5, 2)), rng.uniform(4, 30, (5, 8))]))
    pred, targets = predictions(rng, 1), gather_targets([objects], [], LEVELS)
    pred.stars[..., 2:] *= torch.tensor(rng.uniform(0.2, 2, (*pred.stars.shape[:2], 1)))
    measured = []

    def everything(polygons, rings, other_costs):
        measured.append(PolygonSimOTAAssigner.overlaps(assigner, polygons, rings, other_costs))
        shapes = shapely.polygons(polygons.numpy()), shapely.polygons(rings.numpy()[:, None])
        measured.append(torch.tensor(shapely_iou(*shapes)) * other_costs.isfinite())
        return measured[1]

    quick = assigner.assign(pred, targets)
    assigner.overlaps = everything
    torch.testing.assert_close(quick, assigner.assign(pred, targets))
    assert measured[0].count_nonzero() < measured[1].count_nonzero()


def test_ignored_priors_are_no_candidates_but_an_object_keeps_its_own():
    region = shapely.box(0, 0, 47, 64)
    edges = torch.tensor(outline_edges(as_outlines([region]))[0]).float()
    objects = instances_of([[20, 20] + [16] * 8, [50, 30] + [16] * 8])
    targets = gather_targets([objects], [edges], LEVELS)
    assert targets.ignored[0].tolist() == [x < 47 for x, *_ in cells(LEVELS)]
    found = PolygonSimOTAAssigner().assign(predictions(np.random.default_rng(0), 1), targets)
    assert [cells(LEVELS)[p] for p in found.prior[found.target == 0]] == [(20, 20, 8)]
    assert (found.target == 1).any()
    assert not targets.ignored[0, found.prior[found.target == 1]].any()


@pytest.mark.parametrize('levels', [LEVELS, [Level(1, 2, 32)]])
@pytest.mark.parametrize('radius', [0.1, 2.5])
def test_a_one_pixel_object_in_a_corner_gets_a_prior(levels, radius):
    targets = gather_targets([instances_of([[0.5, 0.5] + [0.5] * 8])], [], levels)
    found = PolygonSimOTAAssigner(radius).assign(
        predictions(np.random.default_rng(0), 1, levels), targets
    )
    assert found.target.tolist() == [0]


PEAK_MEMORY = """
import re, sys, torch, mmcrrs
from mmcrrs.geometry import overlap
from mmcrrs.models import PolygonSimOTAAssigner
from mmcrrs.models.targets import Level, Predictions, Targets

def megabytes(key):
    return int(re.search(key + r':\\s+(\\d+)', open('/proc/self/status').read())[1]) / 1024

levels = [Level(640 // s, 640 // s, s) for s in (8, 16, 32)]
stars = torch.cat([640 * torch.rand(8900, 2), 10 + 40 * torch.rand(8900, 24)], 1)
pred = Predictions(stars[None, 500:], torch.randn(1, 8400, 80), torch.randn(1, 8400), levels)
zeros = torch.zeros(500, dtype=torch.long)
boxes = torch.cat([stars[:500, :2] - 30, stars[:500, :2] + 30], 1)
targets = Targets(stars[:500], boxes, zeros, zeros, torch.zeros(1, 8400, dtype=torch.bool))
before = megabytes('VmRSS')
for fused in (True, False):
    overlap._is_fused = lambda tensor: fused
    assert len(PolygonSimOTAAssigner().assign(pred, targets).prior) > 0
print(megabytes('VmHWM') - before)
"""


@pytest.mark.skipif(sys.platform != 'linux', reason='reads /proc')
def test_500_objects_on_8400_priors_peak_under_500_mb_on_both_paths():
    assert float(subprocess.check_output([sys.executable, '-c', PEAK_MEMORY], cwd=ROOT)) < 500
