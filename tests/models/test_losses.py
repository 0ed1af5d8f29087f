"""Each loss against worked values, and against a scalar version written from the papers."""

import math

import numpy as np
import pytest
import shapely
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from mmdet.registry import MODELS
from scipy.integrate import quad
from support import random_stars, shapely_iou

from mmcrrs.errors import InputError


def tips(star):
    n = len(star) - 2
    return [
        (r * math.cos(2 * math.pi * k / n), r * math.sin(2 * math.pi * k / n))
        for k, r in enumerate(star[2:])
    ]


def rectangles(star, anchor):
    (cx, cy), radii, quarter = star[:2], star[2:], (len(star) - 2) // 4
    corners = [(radii[0], radii[quarter]), (-radii[2 * quarter], -radii[3 * quarter])]
    corners += [tip for k, tip in enumerate(tips(star)) if k % quarter]
    back = 1 if anchor == 'center' else 0
    return [shapely.box(cx - back * x, cy - back * y, cx + x, cy + y) for x, y in corners]


def box_term(a, b, mode, theta):
    def size(shape):
        x1, y1, x2, y2 = shape.bounds
        return x2 - x1, y2 - y1

    (wa, ha), (wb, hb), (cw, ch) = size(a), size(b), size(a | b)
    dx, dy, iou = b.centroid.x - a.centroid.x, b.centroid.y - a.centroid.y, shapely_iou(a, b)
    distance = (dx**2 + dy**2) / (cw**2 + ch**2)
    if mode == 'eiou':
        return 1 - iou + distance + (wa - wb) ** 2 / cw**2 + (ha - hb) ** 2 / ch**2
    if mode == 'giou':
        return 1 - iou + (cw * ch - (a | b).area) / (cw * ch)
    if mode == 'ciou':
        v = 4 / math.pi**2 * (math.atan(wb / hb) - math.atan(wa / ha)) ** 2
        return 1 - iou + distance + v * v / (1 - iou + v)
    if mode == 'siou':
        angle = 1 - 2 * math.sin(math.asin(abs(dy) / math.hypot(dx, dy)) - math.pi / 4) ** 2
        far = sum(1 - math.exp(-(2 - angle) * rho) for rho in ((dx / cw) ** 2, (dy / ch) ** 2))
        shape = sum(
            (1 - math.exp(-abs(p - g) / max(p, g))) ** theta for p, g in ((wa, wb), (ha, hb))
        )
        return 1 - iou + (far + shape) / 2
    return 1 - iou


def circle_term(p, g, d):
    def chord(x):
        return 2 * math.sqrt(max(0, min(p * p - x * x, g * g - (x - d) ** 2)))

    low, high = max(-p, d - g), min(p, d + g)
    kink = [min(max((d * d + p * p - g * g) / (2 * d), low), high)]
    shared = quad(chord, low, high, points=kink)[0] if low < high else 0
    union, hull = math.pi * (p * p + g * g) - shared, math.pi * max(p, g, (p + g + d) / 2) ** 2
    return 1 - shared / union + (hull - union) / hull


def scalar_terms(config, pred, target):
    d, radii = math.dist(pred[:2], target[:2]), list(zip(pred[2:], target[2:], strict=True))
    if config['type'] == 'ConcentricRectLoss':
        pairs = zip(
            *(rectangles(s, config.get('anchor', 'center')) for s in (pred, target)), strict=True
        )
        return [
            box_term(a, b, config.get('mode', 'eiou'), config.get('theta', 4)) for a, b in pairs
        ]
    if config['type'] == 'ConcentricCircleLoss':
        return [circle_term(p, g, d) for p, g in radii]
    if config['type'] == 'PolyIoULoss':
        return [1 - shapely_iou(*(shapely.Polygon(np.add(tips(s), s[:2])) for s in (pred, target)))]
    if config['type'] == 'PolarIoULoss':
        return [math.log(sum(map(max, radii)) / sum(map(min, radii)))]
    return [math.log(1 + d / np.mean(target[2:]))]


LOSSES = {
    'eiou': dict(type='ConcentricRectLoss'),
    'siou': dict(type='ConcentricRectLoss', mode='siou'),
    'siou_theta': dict(type='ConcentricRectLoss', mode='siou', theta=1.5),
    'iou': dict(type='ConcentricRectLoss', mode='iou'),
    'giou': dict(type='ConcentricRectLoss', mode='giou'),
    'ciou': dict(type='ConcentricRectLoss', mode='ciou'),
    'vertex': dict(type='ConcentricRectLoss', anchor='vertex'),
    'vertex_siou': dict(type='ConcentricRectLoss', anchor='vertex', mode='siou'),
    'circles': dict(type='ConcentricCircleLoss'),
    'poly': dict(type='PolyIoULoss'),
    'polar': dict(type='PolarIoULoss'),
    'center': dict(type='CenterDistanceLoss'),
}
every_loss = pytest.mark.parametrize('name', LOSSES)


def build(name, **more):
    return MODELS.build({**LOSSES[name], 'reduction': 'none', **more})


def disc(x, y, radius, dtype=torch.float64):
    return torch.tensor([[x, y] + [radius] * 24], dtype=dtype)


@pytest.mark.parametrize(
    ('name', 'count', 'first', 'mean'),
    [
        ('eiou', 22, [0.44625, 0.44625, 0.56276, 0.47105], 0.55758),
        ('siou', 22, [0.36854, 0.36854, 0.50313, 0.39479], 0.49700),
        ('vertex', 22, [0.44500, 0.76563, 0.66157, 0.49192], 0.79783),
        ('circles', 24, [0.38591] * 4, 0.38591),
        ('poly', 1, [0.36738], 0.36738),
        ('polar', 1, [0.22314], 0.22314),
    ],
)
def test_worked_values(name, count, first, mean):
    terms = build(name)(disc(110, 105, 40), disc(100, 100, 50))
    assert terms.shape == (1, count)
    assert terms[0, :4].tolist() == pytest.approx(first, abs=1e-5)
    assert terms.mean().item() == pytest.approx(mean, abs=1e-5)


@every_loss
@settings(max_examples=12)
@given(st.integers(0, 2**32), st.sampled_from([4, 12, 24, 36]), st.sampled_from([3, 20, 80]))
def test_matches_the_scalar_version(name, seed, num_rays, spread):
    stars = random_stars(np.random.default_rng(seed), 2, num_rays, spread)
    terms = build(name)(*torch.tensor(stars).split(1))
    np.testing.assert_allclose(terms[0], scalar_terms(LOSSES[name], *stars), atol=1e-7)


# CIoU's α is a constant by definition, so its gradient is not that of its value.
@pytest.mark.parametrize('name', [name for name in LOSSES if name != 'ciou'])
def test_gradcheck(name):
    rng = np.random.default_rng(0)
    stars = np.concatenate([random_stars(rng, 2, 8, spread) for spread in (2, 20, 70)])
    pred, target = (torch.tensor(half, requires_grad=True) for half in (stars[::2], stars[1::2]))
    assert torch.autograd.gradcheck(build(name), (pred, target))


def test_ciou_gradient_holds_alpha_constant():
    from mmdet.models.losses.iou_loss import ciou_loss as corner_ciou

    from mmcrrs.models.losses.box_losses import ciou_loss

    pred = torch.tensor([[10.5, 10.2, 4, 5]], dtype=torch.float64, requires_grad=True)
    target = torch.tensor([[10.0, 10, 5, 4.5]], dtype=torch.float64)
    corners = [
        torch.cat([r[:, :2] - r[:, 2:] / 2, r[:, :2] + r[:, 2:] / 2], 1) for r in (pred, target)
    ]
    losses = ciou_loss(pred.unbind(1), target.unbind(1)), corner_ciou(*corners, reduction='sum')
    torch.testing.assert_close(
        *(torch.autograd.grad(x.sum(), pred) for x in losses), atol=1e-6, rtol=0
    )


@every_loss
@pytest.mark.parametrize('dtype', [torch.float32, torch.float64])
def test_a_perfect_prediction_costs_nothing(name, dtype):
    target = torch.tensor(random_stars(np.random.default_rng(0), 5), dtype=dtype)
    pred = target.clone().requires_grad_()
    terms = build(name)(pred, target)
    terms.sum().backward()
    assert terms.abs().max() < 10 * torch.finfo(dtype).eps
    assert pred.grad.isfinite().all()


@every_loss
@pytest.mark.parametrize('dtype', [torch.float16, torch.bfloat16, torch.float32])
@pytest.mark.parametrize(
    'pred',
    [
        (100, 100, 40),
        (100, 130, 50),
        (190, 100, 40),
        (110, 100, 40),
        (90, 90, 400),
        (99, 99, 0.02),
        (5e3, 0, 1),
    ],
    ids=['equal centres', 'on an axis', 'tangent outside', 'tangent inside', 'huge', 'tiny', 'far'],
)
def test_degenerate_pairs_have_finite_gradients(name, dtype, pred):
    pred = disc(*pred, dtype).requires_grad_()
    with torch.autocast('cpu', torch.bfloat16):
        terms = build(name)(pred, disc(100, 100, 50, dtype))
    terms.sum().backward()
    assert terms.dtype == torch.float32
    assert terms.isfinite().all()
    assert pred.grad.isfinite().all()


@every_loss
def test_no_stars_give_zero_on_the_graph(name):
    pred = torch.zeros(0, 26, requires_grad=True)
    loss = build(name, reduction='mean')(pred, pred.detach())
    loss.backward()
    assert loss.item() == 0


def test_weights_and_reductions():
    pred, target = torch.tensor(random_stars(np.random.default_rng(0), 4)).split(2)
    terms, weight = build('eiou')(pred, target), torch.tensor([0.0, 2.0])
    assert build('eiou', reduction='mean', loss_weight=3)(pred, target) == pytest.approx(
        3 * terms.mean()
    )
    assert build('eiou')(pred, target, weight, reduction_override='sum') == pytest.approx(
        2 * terms[1].sum()
    )


@pytest.mark.parametrize(
    ('settings', 'message'),
    [
        (dict(mode='diou'), "one of 'iou', 'giou', 'ciou', 'eiou', 'siou', got 'diou'"),
        (dict(anchor='corner'), "one of 'center', 'vertex'"),
        (dict(theta=0.5), 'theta must be at least 1'),
        (dict(loss_weight=-1), 'loss_weight must be 0 or more'),
    ],
)
def test_bad_settings_are_refused_with_the_allowed_values(settings, message):
    with pytest.raises(InputError, match=message):
        build('eiou', **settings)
