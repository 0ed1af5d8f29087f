import math
from types import SimpleNamespace

import numpy as np
import pytest
import shapely
import torch
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmengine.dataset import Compose
from mmengine.logging import MessageHub
from support import instances_of, random_stars, shapely_iou
from torch.utils._python_dispatch import TorchDispatchMode

from mmcrrs import selection
from mmcrrs.errors import InputError
from mmcrrs.geometry import overlap, overlap_torch, polygon_iou, star_to_polygon
from mmcrrs.geometry.outlines import as_outlines, outlines_to_rings

EVERY_LOSS = [
    dict(type=name)
    for name in (
        'ConcentricRectLoss',
        'ConcentricCircleLoss',
        'PolyIoULoss',
        'PolarIoULoss',
        'CenterDistanceLoss',
    )
] + [dict(type='ConcentricRectLoss', mode='siou', anchor='vertex')]
STAR = [60, 44] + [20] * 24


def head(**settings):
    return MODELS.build(
        dict(type='MultiPointYOLOXHead', num_classes=3, in_channels=4, feat_channels=4) | settings
    )


def outputs(images=1, size=128, rays=24, fill=(0.0, 0.0, 0.0), dtype=torch.float32):
    """Class, star and objectness maps for the three levels."""
    return [
        [
            torch.full(
                (images, channels, size // s, size // s), value, dtype=dtype, requires_grad=True
            )
            for s in (8, 16, 32)
        ]
        for channels, value in zip((3, 2 + rays, 1), fill, strict=True)
    ]


def planted(x, y, radius, size=128):
    """Outputs in which only one stride-8 prior sees anything: a round star of class 1."""
    maps = outputs(size=size, fill=(-20.0, 0.0, -20.0))
    row, column = int(y // 8), int(x // 8)
    with torch.no_grad():
        maps[0][0][0, 1, row, column] = maps[2][0][0, 0, row, column] = 20
        raw = [x / 8 - column, y / 8 - row] + [math.log(radius / 8)] * 24
        maps[1][0][0, :, row, column] = torch.tensor(raw)
    return maps


def gradients(maps):
    return torch.cat([level.grad.flatten() for kind in maps for level in kind])


def test_the_papers_loss_has_25_terms_summed_at_weight_one():
    model = head(train_cfg=dict(assigner=dict(type='PolygonSimOTAAssigner', candidate_topk=1)))
    losses = model.loss_by_feat(
        *planted(110, 105, 40), [instances_of([[100, 100] + [50] * 24], [1])]
    )
    assert model.last_terms[0] == [*(f'rect_{i}' for i in range(22)), 'poly_iou', 'obj', 'cls']
    # The class target is the IoU, and the logit is 20.
    expected = dict(
        loss_rect=22 * 0.55758, loss_poly_iou=0.36738, loss_obj=0, loss_cls=20 * 0.36738
    )
    assert {key: loss.item() for key, loss in losses.items()} == pytest.approx(expected, abs=5e-4)


def test_term_weights_scale_the_loss_and_not_its_record():
    model, maps, objects = head(), outputs(), [instances_of([STAR])]
    plain, terms = model.loss_by_feat(*maps, objects), model.last_terms[1]
    model.term_weights = {'rect_3': 3.0, 'obj': 0.5}
    weighted = model.loss_by_feat(*maps, objects)
    torch.testing.assert_close(weighted['loss_rect'], plain['loss_rect'] + 2 * terms[3])
    torch.testing.assert_close(weighted['loss_obj'], plain['loss_obj'] / 2)
    torch.testing.assert_close(model.last_terms[1], terms)


@pytest.mark.parametrize('num_rays', [5, 24])
def test_optimising_the_outputs_recovers_the_truth(num_rays):
    losses = EVERY_LOSS[:1] if num_rays == 24 else EVERY_LOSS[1:3]
    model, maps = (
        head(num_rays=num_rays, loss_reg=losses),
        outputs(size=64, rays=num_rays, fill=(-4.0, 0.0, -4.0)),
    )
    stars = np.hstack([[[18, 20], [45, 42]], np.random.uniform(9, 15, (2, num_rays))])
    objects = instances_of(stars, [2, 0])
    optimiser = torch.optim.Adam([level for kind in maps for level in kind], 0.2)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 120)
    for _ in range(120):
        optimiser.zero_grad()
        sum(model.loss_by_feat(*maps, [objects]).values()).backward()
        optimiser.step()
        schedule.step()
    (found,) = model.predict_by_feat(*maps, [{}], dict(score_thr=0.3))
    found = found[found.labels.argsort(descending=True)]
    assert found.labels.tolist() == [2, 0]
    assert polygon_iou(found.polygons, star_to_polygon(objects.stars), aligned=True).min() > 0.97


@pytest.mark.parametrize('raw', [-100.0, 100.0, math.log(400 / 8)])
@pytest.mark.parametrize('dtype', [torch.float32, torch.float16, torch.bfloat16])
def test_extreme_outputs_give_finite_losses_and_gradients(raw, dtype):
    maps = outputs(fill=(raw, raw, raw), dtype=dtype)
    objects = instances_of([STAR, [0.5, 0.5] + [0.5] * 24, [64, 64] + [400] * 24])
    model = head(loss_reg=EVERY_LOSS)
    model.use_l1 = True
    with torch.autocast('cpu', torch.bfloat16):
        loss = sum(model.loss_by_feat(*maps, [objects]).values())
    loss.backward()
    assert loss.isfinite()
    assert gradients(maps).isfinite().all()


@pytest.mark.parametrize('loss_cls', ['CrossEntropyLoss', 'FocalLoss'])
def test_a_batch_without_objects_still_reaches_every_parameter(loss_cls):
    model = head(loss_reg=EVERY_LOSS, loss_cls=dict(type=loss_cls, use_sigmoid=True))
    features = [torch.rand(2, 4, size, size) for size in (8, 4, 2)]
    losses = model.loss(features, [DetDataSample(gt_instances=instances_of(np.zeros((0, 26))))] * 2)
    sum(losses.values()).backward()
    assert [key for key, loss in losses.items() if loss != 0] == ['loss_obj']
    assert all(p.grad is not None and p.grad.isfinite().all() for p in model.parameters())


def test_focal_loss_is_the_class_loss_by_config():
    model = head(loss_cls=dict(type='FocalLoss', use_sigmoid=True, alpha=0.25, gamma=2.0))
    maps = planted(60, 44, 20)
    with torch.no_grad():
        maps[0][0][0, 1, 5, 7] = 0
    model.assigner.candidate_topk = 1
    loss = model.loss_by_feat(*maps, [instances_of([STAR], [1])])['loss_cls']
    assert loss.item() == pytest.approx(0.25 * 0.5**2 * math.log(2), rel=1e-4)


def test_priors_in_an_ignore_region_get_no_gradient():
    maps = outputs(images=2)
    triangle = torch.tensor([[0.0, 0, 130, 0], [130, 0, 0, 130], [0, 130, 0, 0]])
    nothing = instances_of(np.zeros((0, 26)))
    losses = head().loss_by_feat(*maps, [nothing] * 2, ignore_edges=[torch.zeros(0, 4), triangle])
    losses['loss_obj'].backward()
    y, x = (np.indices((16, 16)) + 0.5) * 8
    np.testing.assert_array_equal(maps[2][0].grad[:, 0] == 0, [x < 0, x + y < 130])


@pytest.mark.parametrize('kind', range(3))
def test_nan_in_any_output_is_an_error_that_names_the_iteration(kind):
    MessageHub.get_current_instance().update_info('iter', 41)
    maps = outputs()
    maps[kind][2].data[0, 0, 3, 3] = math.nan
    with pytest.raises(FloatingPointError, match=r'NaN .* at iteration 42'):
        head().loss_by_feat(*maps, [instances_of([STAR])])
    with pytest.raises(FloatingPointError, match='NaN'):
        head().predict_by_feat(*maps, [{}])


@pytest.mark.parametrize(('keep_ratio', 'expected'), [(False, [640, 483]), (True, [640, 640])])
def test_predictions_return_to_the_original_image(keep_ratio, expected):
    steps = [
        dict(type='Resize', scale=(640, 640), keep_ratio=keep_ratio),
        dict(type='Pad', size=(640, 640)),
    ]
    meta = Compose(steps)(dict(img=np.zeros((966, 1280, 3), np.uint8)))
    (found,) = head().predict_by_feat(*planted(300, 320, 20, size=640), [meta], rescale=True)
    assert found.labels.tolist() == [1]
    assert found.polygons[0, 0].tolist() == pytest.approx(expected, abs=1e-3)  # Was (320, 320).
    assert found.bboxes[0, [0, 2]].tolist() == pytest.approx([560, 640], abs=1e-3)


def test_a_cap_bounds_nms_when_every_prior_passes(monkeypatch):
    seen, nms = [], selection.ring_nms
    monkeypatch.setattr(selection, 'ring_nms', lambda *a: seen.append(len(a[0])) or nms(*a))
    (found,) = head().predict_by_feat(
        *outputs(size=640, fill=(5.0, 0.0, 5.0)), [{}], dict(nms_pre=1000, max_per_img=100)
    )
    assert (seen, len(found)) == ([1000], 100)


def test_nothing_found_is_an_empty_result():
    (found,) = head().predict_by_feat(*outputs(fill=(-20.0, 0.0, -20.0)), [{}])
    assert found.polygons.shape == (0, 24, 2)
    assert found.bboxes.shape == (0, 4)


@pytest.mark.parametrize(
    ('settings', 'message'),
    [
        (dict(num_rays=18), r'multiple of 4 rays \(4, 8, 12, \.\.\.\), got num_rays=18'),
        (dict(num_rays=2), 'at least 3'),
        (dict(loss_reg=[dict(type='PolarIoULoss')]), 'trains the centre.*CenterDistanceLoss'),
        (dict(loss_reg=[]), 'no loss in loss_reg'),
        (dict(loss_reg=[dict(type='GIoULoss')]), 'subclasses of StarLoss, got GIoULoss'),
        (dict(loss_bbox=dict(type='GIoULoss')), 'list its losses in loss_reg'),
        (dict(train_cfg=dict(assigner=dict(type='SimOTAAssigner'))), 'use PolygonSimOTAAssigner'),
    ],
)
def test_a_head_that_cannot_train_is_refused_when_built(settings, message):
    with pytest.raises(ValueError, match=message):
        head(**settings)


def test_targets_that_do_not_fit_are_refused():
    with pytest.raises(InputError, match='head has 12 rays, but SampleEqualAngleRays has 24'):
        head(num_rays=12).loss_by_feat(*outputs(rays=12), [instances_of([STAR])])
    resized = DetDataSample(metainfo=dict(stars_shape=(64, 64), img_shape=(96, 96)))
    with pytest.raises(InputError, match='replace BatchSyncRandomResize'):
        head().loss([], [resized])


class OperatorLog(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        self.names.append(str(operator))
        return operator(*args, **(kwargs or {}))


@pytest.mark.parametrize('plus', [{}, dict(truth='outline', refiner=dict(type='RayRefiner'))])
@pytest.mark.parametrize('fused', [True, False])
def test_the_gpu_path_runs_the_same_operators_for_any_number_of_images_and_objects(
    plus, fused, monkeypatch
):
    monkeypatch.setattr('mmcrrs.models.assigner._bounds_pay', lambda _: True)
    kernels = SimpleNamespace(**vars(overlap_torch)) if fused else overlap_torch
    monkeypatch.setattr(overlap, 'edge_sums', lambda rings: kernels)
    monkeypatch.setattr(overlap, '_is_fused', lambda tensor: False)
    model, rng, logs = head(loss_reg=EVERY_LOSS, **plus), np.random.default_rng(0), []
    for images, objects in ((1, 1), (2, 2), (6, 20)):  # The first fills the caches.
        maps = outputs(images)
        batch = [instances_of(random_stars(rng, objects)) for _ in range(images)]
        edges = [torch.rand(5, 4) * 128 for _ in range(images)]
        for instances in batch:
            instances.outlines = star_to_polygon(instances.stars)
        features = [torch.rand(images, 4, 16, 16)]
        model.zero_grad()
        with OperatorLog() as operators:
            losses = model.loss_by_feat(*maps, batch, ignore_edges=edges, features=features)
            sum(losses.values()).backward()
        logs.append(operators.names)
    assert logs[1] == logs[2]
    # These are the operators that wait for the device: the NaN check, and counting the positives.
    waits = [name for name in logs[2] if 'nonzero' in name or '_local_scalar' in name]
    assert len(waits) == (2 if fused else 4)  # Plain torch also lists the candidates, twice.


def test_with_outlines_as_truth_the_loss_and_the_score_target_follow_the_outline():
    assigner = dict(type='PolygonSimOTAAssigner', candidate_topk=1)
    model = head(truth='outline', train_cfg=dict(assigner=assigner))
    outline = shapely.box(50, 50, 150, 150) - shapely.box(90, 90, 125, 120)
    objects = instances_of([[100, 100] + [50] * 24], [1])
    objects.outlines = torch.tensor(outlines_to_rings(as_outlines([outline])))
    losses = model.loss_by_feat(*planted(110, 105, 40), [objects])
    miss = 1 - shapely_iou(shapely.Polygon(star_to_polygon([110, 105] + [40] * 24)), outline)
    expected = dict(loss_rect=22 * 0.55758, loss_poly_iou=miss, loss_obj=0, loss_cls=20 * miss)
    assert {key: loss.item() for key, loss in losses.items()} == pytest.approx(expected, abs=5e-4)
