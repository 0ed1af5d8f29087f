import contextlib
import io
import math

import numpy as np
import pytest
import shapely
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from support import box_ring, shapely_iou

from mmcrrs.cameras.lens import WOODSCAPE_FRONT
from mmcrrs.datasets.records import NO_CLASS
from mmcrrs.evaluation import PolygonMetric
from mmcrrs.geometry import outline_to_star, star_to_polygon

SQUARE = box_ring(10, 10, 50, 50)
ELSEWHERE = box_ring(100, 100, 140, 140)


def sample(objects, detections, size=(400, 300), **meta):
    """`objects` are (ring or outline, label, ignored), and `detections` (ring, label, score)."""
    instances = [
        dict(
            outline=(s if isinstance(s, shapely.Geometry) else shapely.Polygon(s)).wkb,
            bbox_label=c,
            ignore_flag=i,
        )
        for s, c, i in objects
    ]
    rings, labels, scores = (
        zip(*detections, strict=True) if detections else (np.zeros((0, 4, 2)), (), ())
    )
    pred = dict(
        polygons=torch.tensor(np.array(rings, float)),
        labels=torch.tensor(labels).long(),
        scores=torch.tensor(scores, dtype=torch.float64),
    )
    return dict(instances=instances, pred_instances=pred, ori_shape=size[::-1], **meta)


def score(samples, classes=('a', 'b', 'c'), **settings):
    metric = PolygonMetric(**settings)
    metric.dataset_meta = dict(classes=classes)
    metric.process(None, samples)
    return {
        key.removeprefix('polygon/'): value for key, value in metric.evaluate(len(samples)).items()
    }


def pycocotools_scores(images, size=(400, 300)):
    """Mask AP, from each image's (objects, detections)."""

    def record(image, ring, label, **more):
        rle = coco_mask.frPyObjects([np.ravel(ring).tolist()], size[1], size[0])[0]
        return dict(image_id=image, category_id=int(label), segmentation=rle, **more)

    objects = [
        record(i, r, c, iscrowd=int(crowd)) for i, (o, _) in enumerate(images) for r, c, crowd in o
    ]
    for key, entry in enumerate(objects, 1):
        entry.update(id=key, area=coco_mask.area(entry['segmentation']))
    truth = COCO()
    truth.dataset = dict(
        info={},
        images=[dict(id=i, width=size[0], height=size[1]) for i in range(len(images))],
        categories=[dict(id=c) for c in range(3)],
        annotations=objects,
    )
    with contextlib.redirect_stdout(io.StringIO()):
        truth.createIndex()
        found = [record(i, r, c, score=s) for i, (_, d) in enumerate(images) for r, c, s in d]
        evaluation = COCOeval(truth, truth.loadRes(found), 'segm')
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    values = np.where(evaluation.stats[:6] < 0, np.nan, evaluation.stats[:6])
    return dict(zip(('mAP', 'mAP_50', 'mAP_75', 'mAP_s', 'mAP_m', 'mAP_l'), values, strict=True))


@settings(max_examples=15)
@given(st.integers(0, 2**32))
def test_equals_pycocotools_on_shapes_that_masks_hold_exactly(seed):
    """Whole-pixel L shapes, with crowds, tied scores and detections that leave the image."""
    rng = np.random.default_rng(seed)

    def shape(x, y, w, h):
        return [
            (x, y),
            (x + w, y),
            (x + w, y + h // 2),
            (x + w // 2, y + h // 2),
            (x + w // 2, y + h),
            (x, y + h),
        ]

    images = []
    for _ in range(5):
        boxes = np.hstack(
            [rng.integers(0, 100, (6, 2)), rng.integers(14, rng.choice([50, 200]), (6, 2))]
        )
        labels, picks = rng.integers(0, 3, 6), rng.integers(0, 6, 25)
        objects = [(shape(*b), c, rng.random() < 0.15) for b, c in zip(boxes, labels, strict=True)]
        found = [
            (shape(*boxes[i] + rng.integers(-5, 6, 4)), labels[i], rng.integers(9) / 9)
            for i in picks
        ]
        images.append((objects, found))
    ours, expected = score([sample(*image) for image in images]), pycocotools_scores(images)
    assert {key: ours[key] for key in expected} == pytest.approx(expected, abs=1e-9, nan_ok=True)


def test_is_close_to_pycocotools_on_slanted_shapes():
    rng, images = np.random.default_rng(0), []
    for _ in range(40):
        stars = np.hstack([rng.uniform(70, 230, (5, 2)), rng.uniform(35, 65, (5, 24))])
        noisy = star_to_polygon(stars + rng.normal(0, 1, stars.shape) * rng.uniform(1, 9, (5, 1)))
        images.append(
            ([(r, 0, 0) for r in star_to_polygon(stars)], [(r, 0, rng.random()) for r in noisy])
        )
    expected = pycocotools_scores(images)['mAP']
    assert 0.2 < expected < 0.8
    assert score([sample(*image) for image in images])['mAP'] == pytest.approx(expected, abs=0.005)


def test_150_perfect_predictions_score_one_unless_a_cap_is_set(log):
    rings = [box_ring(x, y, x + 15, y + 15) for x in range(0, 300, 20) for y in range(0, 200, 20)]
    samples = [sample([(r, 0, 0) for r in rings], [(r, 0, 0.5) for r in rings], img_id=0)]
    assert score(samples)['mAP'] == 1
    assert score(samples, max_dets=100)['mAP'] == pytest.approx(67 / 101)
    assert 'An image has 150 objects of one class, but only 100' in log()


def test_no_predictions_give_every_key_and_zero():
    objects = [(SQUARE, 0, 0)]
    nothing, perfect = score([sample(objects, [])]), score([sample(objects, [(SQUARE, 0, 1)])])
    assert nothing.keys() == perfect.keys()
    assert [nothing[key] for key in ('mAP', 'mAP_50', 'mAP_75', 'class/a')] == [0] * 4


def test_a_class_without_truth_is_shown_as_na_and_left_out(log):
    found = score(
        [sample([(SQUARE, 0, 0)], [(SQUARE, 0, 0.5), (SQUARE, 1, 0.9)]), sample([], [])],
        ['a', '[b]'],
    )
    assert found['mAP'] == 1
    assert math.isnan(found['class/[b]'])
    assert ['class: [b]', '0', 'n/a', 'n/a', 'n/a'] in [
        [cell.strip() for cell in line.split('|')[1:-1]] for line in log().splitlines()
    ]


@pytest.mark.parametrize(('label', 'expected'), [(0, 1), (NO_CLASS, 1), (1, 0.5)])
def test_a_detection_in_an_ignore_region_of_its_class_or_of_none_is_not_false(label, expected):
    objects = [(SQUARE, 0, 0), (box_ring(90, 90, 300, 290), label, 1)]
    assert score([sample(objects, [(ELSEWHERE, 0, 0.9), (SQUARE, 0, 0.5)])])['mAP'] == expected


def test_outlines_or_stars_as_truth_and_boxes_as_predictions():
    ring = shapely.Point(100, 100).buffer(50) - shapely.Point(100, 100).buffer(30)
    tips = star_to_polygon(outline_to_star(ring, 36))
    samples = [sample([(ring, 0, 0)], [(tips, 0, 1)])]
    assert 0.6 < shapely_iou(ring, shapely.Polygon(tips)) < 0.65
    assert score(samples)['mAP'] == pytest.approx(0.3)
    assert score(samples, truth='star')['mAP'] == 1
    assert score(samples, truth='star', predictions='box')['mAP'] == pytest.approx(0.6)  # π/4


def test_box_and_mask_detectors_are_scored_against_the_same_outlines():
    ell = shapely.box(10, 10, 50, 50) - shapely.box(30, 30, 52, 52)
    base = sample([(ell, 0, 0)], [(SQUARE, 0, 1)])
    boxes = dict(base['pred_instances'], bboxes=torch.tensor([[10.0, 10, 50, 50]]))
    del boxes['polygons']
    assert score([dict(base, pred_instances=boxes)])['mAP'] == pytest.approx(0.6)  # IoU 0.75
    y, x = np.indices((300, 400)) + 0.5
    masks = dict(boxes, masks=torch.tensor(shapely.contains_xy(ell, x, y))[None])
    assert score([dict(base, pred_instances=masks)])['mAP'] == 1


def test_by_camera():
    found = score(
        [
            sample([(SQUARE, 0, 0)], [(r, 0, 1)], camera=c)
            for r, c in ((SQUARE, 'FV'), (ELSEWHERE, 'RV'))
        ]
    )
    assert (found['camera/FV'], found['camera/RV']) == (1, 0)


def test_zones_go_by_angle_with_a_lens_and_by_radius_without():
    # 200 px from the centre is 34° on this lens, but under a third of half the width.
    near, far = (box_ring(x - 10, 470, x + 10, 490) for x in (840, 1240))
    image = sample([(near, 0, 0), (far, 0, 0)], [(near, 0, 1)], size=(1280, 966))
    for meta, expected in ((dict(lens=WOODSCAPE_FRONT), [math.nan, 1, 0]), ({}, [1, math.nan, 0])):
        found = score([image | meta])
        zones = [found[f'mAP_{zone}'] for zone in ('centre', 'middle', 'rim')]
        assert zones == pytest.approx(expected, nan_ok=True)


def test_only_outcomes_are_kept_for_each_image():
    metric = PolygonMetric()
    metric.process(None, [sample([(SQUARE, 0, 0)] * 16, [(SQUARE, 0, 1)] * 100, size=(8000, 6000))])
    assert sum(array.nbytes for array in metric.results[0][1]) < 10_000
