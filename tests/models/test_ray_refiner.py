import numpy as np
import pytest
import shapely
import torch
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from support import ellipses, instances_of, matched, random_stars, shapely_iou

from mmcrrs.errors import InputError
from mmcrrs.geometry import polygon_iou, star_to_polygon
from mmcrrs.models import RayRefiner
from mmcrrs.models.refiners import base


def busy_refiner(**settings):
    """One whose corrections are far from zero."""
    model = RayRefiner(4, 8, **settings).eval()
    torch.nn.init.normal_(model.correct.weight, std=0.2)
    return model.requires_grad_(False)


def refine(model, features, stars, scores):
    polygons, refined, same = model([features], stars, scores)
    assert torch.equal(polygons, star_to_polygon(refined)) and same is scores
    return refined


def ray_terms(model, features, stars, image, rings):
    return model.terms([features], *matched(stars[None], image, rings))['refined']


def candidates(images, priors):
    stars = random_stars(np.random.default_rng(0), images * priors).reshape(images, priors, -1)
    return torch.randn(images, 4, 24, 20), torch.tensor(stars).float()


def test_samples_are_bilinear_from_cell_centres_and_stay_in_their_own_image():
    y, x = torch.tensor(np.indices((5, 7)) + 0.5).float()
    maps = torch.stack([torch.stack([x, y + 100 * image]) for image in range(3)])
    points, image = torch.rand(40, 6, 2) * 11 - 2, torch.randint(3, (40,))
    expected = points.clamp(torch.tensor([0.5, 0.5]), torch.tensor([6.5, 4.5]))
    expected[..., 1] += 100 * image[:, None]
    samples = base.sample_features(maps, points, image)
    torch.testing.assert_close(samples, expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize('rays', [3, 24])
def test_saved_weights_keep_their_meaning(rays):
    """Checkpoints depend on the order of each layer's inputs, which this spells out ray by ray."""
    model, features = busy_refiner(passes=1), torch.randn(1, 4, 24, 20)
    stars = torch.tensor(random_stars(np.random.default_rng(0), 3, num_rays=rays)).float()
    maps, silu = model.project(features), torch.nn.functional.silu
    angles = torch.arange(rays) * 2 * torch.pi / rays
    directions = torch.stack([angles.cos(), angles.sin()], 1)

    def at(point):
        return base.sample_features(maps, point[None, None] / 8, torch.zeros(1)).flatten()

    refined = refine(model, features, stars[None], torch.ones(1, 3))[0]
    for star, found in zip(stars, refined, strict=True):
        centre, radii, size, rows = star[:2], star[2:], star[2:].log().mean(), []
        for radius, way in zip(radii, directions, strict=True):
            samples = [at(centre + stop * radius * way) for stop in (0.6, 0.8, 1, 1.2, 1.45, 0)]
            rows.append(torch.cat([*samples, way, torch.stack([radius.log() - size, size - 3])]))
        x = silu(model.embed(torch.stack(rows)))
        for reach, layer in enumerate(model.mix, 1):
            x = x + silu(layer(torch.cat([x.roll(reach, 0), x, x.roll(-reach, 0)], 1)))
        expected = radii * model.correct(x)[:, 0].tanh().exp()
        torch.testing.assert_close(found[2:], expected, rtol=1e-4, atol=0)


def test_untrained_it_changes_nothing():
    features, stars = candidates(2, 9)
    assert torch.equal(refine(RayRefiner(4, 8), features, stars, torch.rand(2, 9)), stars)


def test_only_the_radii_of_the_best_stars_change():
    features, stars = candidates(1, 5)
    refined = refine(
        busy_refiner(top_k=2), features, stars, torch.tensor([[0.1, 0.9, 0.2, 0.6, 0.3]])
    )
    assert (refined != stars).any(2).tolist() == [[False, True, False, True, False]]
    assert torch.equal(refined[..., :2], stars[..., :2])


def test_by_default_every_star_that_can_become_a_detection_is_wholly_refined():
    model, (features, stars) = busy_refiner(), candidates(2, 3000)
    scores = torch.full((2, 3000), 0.01)
    scores[:, :7] = 0.005
    refined, sure = (
        refine(model, features, stars, scores),
        refine(model, features, stars, torch.ones(2, 3000)),
    )
    assert torch.equal(refined[:, :7], stars[:, :7])
    torch.testing.assert_close(refined[:, 7:], sure[:, 7:])
    assert (sure != stars).any(2).all()
    assert torch.equal(refine(model, features, stars, torch.zeros(2, 3000)), stars)


def test_neither_a_near_tie_at_the_cut_nor_the_batch_changes_a_polygon():
    model, (features, stars) = busy_refiner(top_k=2), candidates(2, 3)
    scores = torch.tensor([[0.9, 0.5, 0.5 + 1e-7], [0.2, 0.4, 0.6]])
    together = refine(model, features, stars, scores)
    scores[0, 1] += 2e-7
    alone = [refine(model, features[[i]], stars[[i]], scores[[i]]) for i in range(2)]
    torch.testing.assert_close(torch.cat(alone), together, atol=0.01, rtol=0)
    assert (together - stars).abs().max() > 1


def test_each_term_is_one_minus_iou(monkeypatch):
    monkeypatch.setattr(base, 'JITTER', 0)
    model, (features, stars) = busy_refiner(loss_weight=3), candidates(1, 6)
    truth = star_to_polygon(stars[0].flip(0))
    refined = star_to_polygon(refine(model, features, stars, torch.ones(1, 6))[0])
    expected = 3 * (1 - shapely_iou(*map(shapely.polygons, (refined, truth)))).sum()
    first, second = ray_terms(model, features, stars[0], torch.zeros(6, dtype=torch.long), truth)
    assert second.item() == pytest.approx(expected, rel=1e-4)
    assert first.item() != pytest.approx(expected, rel=1e-2)


def test_it_learns_to_move_tips_to_edges_that_it_has_not_seen():
    model = RayRefiner(1, 8, channels=2, hidden=16)
    optimiser = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(80):
        features, stars, rings = ellipses(8, 15, 30)
        optimiser.zero_grad()
        ray_terms(model, features, stars, torch.arange(8), rings).sum().backward()
        optimiser.step()
    features, stars, rings = ellipses(32, 15, 30)
    refined = refine(model.eval(), features, stars[:, None], torch.ones(32, 1))[:, 0]
    assert polygon_iou(star_to_polygon(stars), rings, aligned=True).mean() < 0.75
    assert polygon_iou(star_to_polygon(refined), rings, aligned=True).mean() > 0.85


def refining_head():
    settings = dict(num_classes=1, in_channels=4, feat_channels=4, truth='outline')
    return MODELS.build(dict(settings, type='MultiPointYOLOXHead', refiner=dict(type='RayRefiner')))


@pytest.mark.parametrize('objects', [0, 3])
def test_every_parameter_gets_a_finite_gradient_under_autocast(objects):
    model, truth = refining_head(), instances_of(random_stars(np.random.default_rng(0), objects))
    truth.outlines = star_to_polygon(truth.stars)
    features = [torch.rand(2, 4, size, size).bfloat16() for size in (16, 8, 4)]
    with torch.autocast('cpu', torch.bfloat16):
        losses = model.loss(features, [DetDataSample(gt_instances=truth)] * 2)
    sum(losses.values()).backward()
    assert (losses['loss_refined'] > 0) == bool(objects)
    assert all(p.grad is not None and p.grad.isfinite().all() for p in model.parameters())


def test_a_head_never_skips_its_refiner_or_its_outlines_silently():
    model, features = refining_head(), [torch.rand(1, 4, size, size) for size in (8, 4, 2)]
    with pytest.raises(InputError, match="needs the neck's outputs"):
        model.predict_by_feat(*model(features), [{}])
    with pytest.raises(InputError, match='outline_vertices'):
        model.loss(features, [DetDataSample(gt_instances=instances_of([[9] * 26]))])


@pytest.mark.parametrize('settings', [dict(passes=0), dict(passes=99), dict(top_k=1.5)])
def test_bad_counts_are_refused(settings):
    with pytest.raises(InputError, match='whole number from 1 to'):
        RayRefiner(4, 8, **settings)


@pytest.mark.parametrize(('count', 'reach'), [(1, 1), (3, 1), (3, 4)])
def test_the_gpus_form_of_a_layer_along_the_ring_equals_the_cpus(count, reach):
    layer, x = torch.nn.Linear(5 * count, 7), torch.randn(3, 20, 5)
    by_product = torch.nn.functional.silu(layer(base.ring_windows(x, count, reach)))
    torch.testing.assert_close(by_product, base.along_ring(layer, x, reach))
