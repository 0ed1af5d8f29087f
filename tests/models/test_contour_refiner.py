import numpy as np
import pytest
import shapely
import torch
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from support import ellipses, instances_of, matched, random_stars

from mmcrrs.geometry import polygon_iou, star_to_polygon
from mmcrrs.models import ContourRefiner
from mmcrrs.models.targets import Level


def contour_head(**refiner):
    settings = dict(type='MultiPointYOLOXHead', num_classes=1, in_channels=4, feat_channels=4)
    return MODELS.build(dict(settings, refiner=dict(type='ContourRefiner', **refiner)))


def levels(images=2):
    return [torch.randn(images, 4, size, size) for size in (16, 8, 4)]


def test_it_learns_shapes_that_it_has_not_seen_and_how_well_it_did():
    model = ContourRefiner(1, 8, vertices=16, hidden=16)
    optimiser = torch.optim.Adam(model.parameters(), 0.005)
    for _ in range(80):
        features, stars, rings = ellipses(8, 12, 33)
        found, targets, positives = matched(
            stars[:, None].expand(-1, 256, -1), torch.arange(8), rings
        )
        found = found._replace(obj_logits=found.obj_logits - 20, levels=[Level(16, 16, 8)])
        terms = model.terms(
            [features], found, targets, positives._replace(prior=positives.prior * 256)
        )
        optimiser.zero_grad()
        sum(term.sum() for term in terms.values()).backward()
        optimiser.step()
    features, stars, rings = ellipses(32, 12, 33)
    scores = torch.zeros(32, 256).index_fill(1, torch.tensor([0]), 1)
    polygons, _, scores = model.eval()([features], stars[:, None].expand(-1, 256, -1), scores)
    reached = polygon_iou(polygons[:, 0], rings, aligned=True).mean().item()
    assert polygon_iou(star_to_polygon(stars), rings, aligned=True).mean() < 0.75
    assert reached > 0.85
    assert scores[:, 0].mean().item() == pytest.approx(reached, abs=0.1)


@torch.no_grad()
def test_every_detection_is_refined_and_valid_whatever_the_threshold_and_the_batch():
    model, features = contour_head().eval(), levels()
    torch.nn.init.normal_(model.refiner.move.weight, std=3)
    outputs = model(features)
    outputs[2][0].normal_(-3, 3)
    decoded = model.decode(*outputs, features)
    assert not shapely.is_valid(
        shapely.polygons(decoded.polygons[decoded.scores > 0].numpy())
    ).all()
    cfg = dict(score_thr=0, nms=dict(iou_threshold=1))
    found = model.predict_by_feat(*outputs, [{}, {}], cfg, features=features)
    assert [len(image) for image in found] == (decoded.scores > 0).sum(1).tolist()
    assert 20 < len(found[1]) < 200
    shapes = shapely.polygons(found[1].polygons.numpy())
    assert shapely.is_valid(shapes).all() and shapely.area(shapes).min() > 1
    alone = model.decode(*([level[1:] for level in maps] for maps in (*outputs, features)))
    torch.testing.assert_close(alone.scores[0], decoded.scores[1], atol=1e-3, rtol=0)


@pytest.mark.parametrize('objects', [0, 3])
@pytest.mark.parametrize('fine', [0, 5])
def test_every_parameter_gets_a_finite_gradient_under_autocast(objects, fine):
    model = contour_head(fine_channels=fine)
    truth = instances_of(random_stars(np.random.default_rng(0), objects))
    features = [*levels(), torch.randn(2, fine, 32, 32)][: 4 if fine else 3]
    with torch.autocast('cpu', torch.bfloat16):
        losses = model.loss(
            [f.bfloat16() for f in features], [DetDataSample(gt_instances=truth)] * 2
        )
    sum(losses.values()).backward()
    assert (losses['loss_refined'] > 0) == bool(objects) and losses['loss_quality'] > 0
    assert all(p.grad is not None and p.grad.isfinite().all() for p in model.parameters())
