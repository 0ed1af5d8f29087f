"""Scores against labels that are boxes, or outlines made from boxes."""

import json

import numpy as np
import pytest
import shapely
import support
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from shapely import affinity

from mmcrrs.apis import make_config, score_predictions, warp_dataset
from mmcrrs.datasets import CocoPolygonDataset
from mmcrrs.datasets.boxes import read_box
from mmcrrs.errors import InputError

SIZE = (400, 300)
DIAMOND = shapely.Polygon([(100, 50), (160, 100), (100, 150), (40, 100)])


def ring(shape):
    return [shapely.get_coordinates(shape)[:-1].ravel().tolist()]


def score(tmp_path, truth, shapes, name='thing', **options):
    support.write_coco(tmp_path, truth, SIZE)
    content = json.loads((tmp_path / 'coco.json').read_text())
    content['categories'][0]['name'] = name
    content['annotations'] = [
        dict(image_id=0, category_id=1, score=1 / rank, segmentation=ring(shape))
        for rank, shape in enumerate(shapes, 1)
    ]
    (tmp_path / 'found.json').write_text(json.dumps(content))
    return score_predictions(tmp_path / 'found.json', tmp_path / 'coco.json', **options)


def as_bbox(shape):
    x1, y1, x2, y2 = shape.bounds
    return [x1, y1, x2 - x1, y2 - y1]


def test_against_upright_boxes_it_is_pycocotools_box_ap(tmp_path, log):
    rng = np.random.default_rng(0)
    places = [(x, y) for x in (20, 110, 200, 290) for y in (20, 110, 200)]
    corners = rng.uniform(0, 70, (12, 7, 2)) + rng.normal(0, 3, (2, 12, 7, 2))
    true, found = shapely.convex_hull(shapely.multipoints(corners + np.array(places)[:, None]))
    truth = [
        dict(bbox=as_bbox(s), area=s.envelope.area, iscrowd=0, id=i) for i, s in enumerate(true, 1)
    ]
    ours = score(tmp_path, truth, found)
    oracle = COCO(tmp_path / 'coco.json')
    oracle.dataset['info'] = {}
    results = [
        dict(image_id=0, category_id=1, score=1 / rank, bbox=as_bbox(shape))
        for rank, shape in enumerate(found, 1)
    ]
    job = COCOeval(oracle, oracle.loadRes(results), 'bbox')
    job.evaluate(), job.accumulate(), job.summarize()
    assert 0.2 < ours['polygon/mAP'] == pytest.approx(job.stats[0]) and job.stats[0] < 0.9
    assert 'against the upright boxes' in log() and 'so this is box AP' in log()


@pytest.mark.parametrize(
    'label',
    [
        dict(bbox=[200, 150, 40, 160, 30], segmentation=[]),
        dict(bbox=[0, 0, 9, 9], rotated_box=[200, 150, 40, 160, 30]),
        dict(bbox=[180, 70, 40, 160], segmentation=[[]], attributes=dict(rotation=30.0)),
    ],
)
def test_a_rotated_box_turns_clockwise_and_meets_the_smallest_rotated_box(tmp_path, label, log):
    upright = shapely.box(180, 70, 220, 230).difference(shapely.box(180, 100, 210, 200))
    right, wrong = (affinity.rotate(upright, angle, (200, 150)) for angle in (30, -30))
    assert read_box(label).corners[:2, 0].mean() > 200  # Its top leans to the right.
    assert score(tmp_path, [label], [right])['polygon/mAP'] == pytest.approx(1)
    assert score(tmp_path, [label], [wrong])['polygon/mAP'] == 0
    assert 'against the rotated boxes' in log()


def test_boxes_and_outlines_in_one_image_are_each_met_in_their_own_way(tmp_path, log):
    other = affinity.translate(DIAMOND, 200)
    truth = [dict(bbox=as_bbox(DIAMOND)), dict(segmentation=ring(other))]
    assert score(tmp_path, truth, [DIAMOND, other])['polygon/mAP'] == pytest.approx(1)
    assert '1 upright boxes and 1 true outlines' in log()


def test_made_outlines_are_named_and_their_boxes_scored_beside_them(tmp_path, log):
    other = affinity.translate(DIAMOND, 200)
    truth = [
        dict(bbox=as_bbox(DIAMOND), segmentation=ring(DIAMOND), labelled_by='a model'),
        dict(bbox=as_bbox(other), segmentation=ring(other.envelope), labelled_by='a model'),
    ]
    truth[1].update(iscrowd=1, rejected=True)
    scores = score(tmp_path, truth, [DIAMOND])
    assert (scores['polygon/mAP'], scores['polygon/mAP_boxes']) == pytest.approx((1, 51 / 101))
    assert 'against the model-labelled outlines' in log() and 'the original boxes' in log()


def test_classes_are_paired_in_any_letter_case_or_by_renaming(tmp_path):
    truth = [dict(bbox=as_bbox(DIAMOND))]
    assert score(tmp_path, truth, [DIAMOND], 'Thing')['polygon/mAP'] == pytest.approx(1)
    assert score(tmp_path, truth, [DIAMOND], 'x', rename=dict(x='thing'))['polygon/mAP'] > 0.99
    for rename, cause in (
        ({}, 'pair them with'),
        (dict(y='thing'), 'names'),
        (dict(x='y'), 'gives'),
    ):
        with pytest.raises(InputError, match=cause):
            score(tmp_path, truth, [DIAMOND], 'x', rename=rename)


def test_nothing_trains_on_boxes(tmp_path):
    labels = [dict(bbox=[5, 5, 30, 30]), dict(segmentation=ring(DIAMOND))]
    dataset, path = support.write_coco(tmp_path, labels, SIZE), tmp_path / 'coco.json'
    for attempt in (
        lambda: CocoPolygonDataset(**dataset),
        lambda: make_config(path, tmp_path / 'a.py'),
        lambda: warp_dataset(path, tmp_path / 'warped'),
    ):
        with pytest.raises(
            InputError, match=r'(?s)coco.json: 1 object.*outline_boxes \S*coco.json'
        ):
            attempt()


LEANING = affinity.rotate(shapely.box(100, 80, 200, 120), -0.5, use_radians=True)


def score_five(tmp_path, label, **keys):
    """The AP of `LEANING` against a label, in a file with these further keys."""
    score(tmp_path, [dict(bbox=as_bbox(LEANING))], [LEANING])
    content = json.loads((tmp_path / 'coco.json').read_text()) | keys
    content['annotations'][0].update(label)
    (tmp_path / 'coco.json').write_text(json.dumps(content))
    return score_predictions(tmp_path / 'found.json', tmp_path / 'coco.json')['polygon/mAP']


@pytest.mark.parametrize(
    ('form', 'bbox'),
    [
        ('odtk', [100, 80, 100, 40, 0.5]),
        ('mmrotate', [150, 100, 100, 40, -0.5]),
        ('detectron2', [150, 100, 100, 40, 28.65]),
        ('cepdof', [150, 100, 100, 40, -28.65]),
    ],
)
def test_five_numbers_mean_what_the_file_says(tmp_path, form, bbox):
    assert score_five(tmp_path, dict(bbox=bbox), rotated_boxes=form) == pytest.approx(1)


@pytest.mark.parametrize('angle', [0.5, 0, -3.1416])
def test_five_numbers_that_could_hold_radians_are_not_guessed_at(tmp_path, angle):
    label = dict(bbox=[100, 80, 100, 40, angle])
    with pytest.raises(InputError, match=r'coco\.json: .*"rotated_boxes": "odtk"'):
        score_five(tmp_path, label)
    with pytest.raises(InputError, match='rotated_boxes must be one of'):
        score_five(tmp_path, label, rotated_boxes=['odtk'])


def test_corners_as_pairs_are_odtks_box_or_else_an_outline(tmp_path, log):
    corners = shapely.get_coordinates(LEANING)[:4].tolist()
    assert score_five(tmp_path, dict(segmentation=corners)) == pytest.approx(1)
    assert 'rotated boxes' not in log()
    label = dict(bbox=[100, 80, 100, 40, 0.5], segmentation=corners)
    assert score_five(tmp_path, label) == pytest.approx(1)
    assert 'against the rotated boxes' in log()
