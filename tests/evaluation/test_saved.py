import json

import numpy as np
import pytest
import shapely
import support
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from mmcrrs.apis import score_predictions
from mmcrrs.datasets import WoodScapeDataset
from mmcrrs.datasets.records import read_instances
from mmcrrs.errors import InputError


def square(x, y, side=20):
    return [[x, y, x + side, y, x + side, y + side, x, y + side]]


@pytest.fixture
def truth():
    return dict(
        info={},
        images=[dict(id=i, file_name=f'day/é{i}.png', width=90, height=70) for i in (5, 9)],
        categories=[dict(id=7, name='car'), dict(id=3, name='bus')],
        annotations=[
            dict(id=1, image_id=5, category_id=7, segmentation=square(5, 5)),
            dict(id=2, image_id=9, category_id=3, segmentation=square(40, 30)),
        ],
    )


@pytest.fixture
def perfect():
    """The same objects under other ids, longer paths and another spelling of the accent."""
    return dict(
        images=[dict(id=0, file_name='C:\\x\\Day\\e\u03019.png'), dict(id=1, file_name='é5.png')],
        categories=[dict(id=7, name='bus'), dict(id=3, name='car')],
        annotations=[
            dict(image_id=1, category_id=3, score=0.5, segmentation=square(5, 5)),
            dict(image_id=0, category_id=7, score=0.5, segmentation=square(40, 30)),
        ],
    )


@pytest.fixture
def score(tmp_path, truth):
    def score(predictions, **options):
        (tmp_path / 'truth.json').write_text(json.dumps(truth))
        text = json.dumps(predictions, ensure_ascii=False)
        (tmp_path / 'found.json').write_text(text, encoding='utf-8-sig')
        return score_predictions(tmp_path / 'found.json', tmp_path / 'truth.json', **options)

    return score


def test_images_and_classes_are_matched_by_name(score, perfect):
    assert score(perfect)['polygon/mAP'] == 1
    perfect['annotations'][0]['segmentation'] = square(9, 5)  # IoU 2/3 passes 4 thresholds.
    metrics = score(perfect)
    assert (metrics['polygon/class/car'], metrics['polygon/class/bus']) == pytest.approx((0.4, 1))
    assert score(perfect, classes=['bus'])['polygon/mAP'] == 1
    assert score([])['polygon/mAP'] == 0


def test_a_results_list_of_masks_scores_as_in_pycocotools(score, truth, tmp_path):
    rng = np.random.default_rng(0)
    truth['annotations'], results = [], []
    for index in range(1, 21):
        x, y = rng.integers(5, 40, 2).tolist()
        ids = dict(image_id=[5, 9][index % 2], category_id=[7, 3, 3][index % 3])
        truth['annotations'].append(
            dict(ids, id=index, segmentation=square(x, y), area=400, iscrowd=0)
        )
        for dx, dy in rng.integers(-4, 5, (2, 2)).tolist():
            (rle,) = coco_mask.frPyObjects(square(x + dx, y + dy), 70, 90)
            rle['counts'] = rle['counts'].decode()
            results.append(dict(ids, score=rng.random(), segmentation=rle))
    ours = score(results)
    coco = COCO(str(tmp_path / 'truth.json'))
    oracle = COCOeval(coco, coco.loadRes(results), 'segm')
    for step in (oracle.evaluate, oracle.accumulate, oracle.summarize):
        step()
    assert 0.1 < oracle.stats[0] < 0.9
    keys = ('polygon/mAP', 'polygon/mAP_50', 'polygon/mAP_75')
    assert [ours[key] for key in keys] == pytest.approx(oracle.stats[:3])


def test_what_is_left_out_is_counted(score, perfect, log):
    perfect['info'] = dict(score_thr=0.3, model_score_thr=0.01)
    perfect['images'].append(dict(id=2, file_name='other.png'))
    perfect['categories'].append(dict(id=8, name='tram'))
    perfect['annotations'].append(dict(image_id=0, category_id=8, score=1, bbox=[0, 0, 9, 9]))
    perfect['annotations'][0] = dict(image_id=1, category_id=3, score=1, bbox=[5, 5, 20, 20])
    assert score(perfect)['polygon/mAP'] == 1
    for phrase in ('first other.png', "{'tram': 1}", '1 detection(s) have no seg', 'score of 0.3'):
        assert phrase in log()


def test_a_shape_without_area_is_a_false_positive(score, perfect):
    line = dict(image_id=1, category_id=3, score=0.9, segmentation=[[1, 1, 5, 5]])
    perfect['annotations'].append(line)
    assert score(perfect)['polygon/class/car'] == 0.5


def test_an_unlisted_image_is_an_error_unless_allowed(score, perfect, log):
    del perfect['images'][0], perfect['annotations'][1]
    with pytest.raises(InputError, match=r'does not list 1 of the 2.*é9\.png'):
        score(perfect)
    assert score(perfect, only_listed=True)['polygon/mAP'] == 1
    assert '1 of the 2' in log()


def test_namesakes_are_told_apart_by_their_folder(score, truth, perfect):
    truth['images'][1]['file_name'] = 'night/é5.png'
    perfect['images'][0]['file_name'] = 'night/é5.png'
    with pytest.raises(InputError, match='could be any of 2'):
        score(perfect)
    perfect['images'][1]['file_name'] = '/data/day/é5.png'
    assert score(perfect)['polygon/mAP'] == 1


def test_a_namesake_in_another_folder_is_another_image(score, truth, perfect):
    perfect['images'][1]['file_name'] = 'night/é5.png'
    for only_listed in (False, True):
        with pytest.raises(InputError, match=r'night/é5\.png has the name of .*day/é5.*--by-name'):
            score(perfect, only_listed=only_listed)
    assert score(perfect, by_name=True)['polygon/mAP'] == 1
    perfect['images'].append(dict(id=2, file_name='day/é5.png'))
    assert score(perfect)['polygon/class/car'] == 0
    perfect['annotations'][0]['image_id'] = 2
    assert score(perfect)['polygon/mAP'] == 1


@pytest.mark.parametrize(
    ('table', 'change', 'message'),
    [
        ('annotations', dict(image_id=4), 'detection 0: no image has the id 4'),
        ('annotations', dict(category_id=4), 'no category has the id 4'),
        ('annotations', dict(score=float('nan')), 'not a finite number'),
        ('annotations', dict(score=None), 'detection 0'),
        ('annotations', dict(segmentation=None), "'bbox' is missing"),
        ('annotations', dict(segmentation=dict(size=[7, 9], counts=[63])), 'its mask has size'),
        ('images', dict(width=45, height=35), '45x35 here, but 90x70'),
        ('images', dict(id=1), 'several images have the id 1'),
        ('images', dict(file_name='é5.png'), 'twice'),
    ],
)
def test_bad_entries_are_named(score, perfect, table, change, message):
    perfect[table][0].update(change)
    with pytest.raises(InputError, match=rf'found\.json: .*{message}'):
        score(perfect)


def test_a_woodscape_folder_finds_its_own_outlines(scenes, tmp_path, log):
    dataset = WoodScapeDataset(data_root=str(scenes))
    images, results = [], []
    for index in range(len(dataset)):
        record = dataset.get_data_info(index)
        images.append(dict(id=index, file_name=record['img_path']))
        for outline, label, ignored in zip(*read_instances(record['instances']), strict=True):
            rings = [np.ravel(part.exterior.coords).tolist() for part in shapely.get_parts(outline)]
            entry = dict(image_id=index, category_id=int(label), score=1, segmentation=rings)
            results += [] if ignored else [entry]
    categories = [dict(id=i, name=name) for i, name in enumerate(dataset.metainfo['classes'])]
    (tmp_path / 'ids.json').write_text(json.dumps(dict(images=images, categories=categories)))
    (tmp_path / 'list.json').write_text(json.dumps(results))
    with pytest.raises(InputError, match='--ids'):
        score_predictions(tmp_path / 'list.json', scenes)
    metrics = score_predictions(tmp_path / 'list.json', scenes, ids_from=tmp_path / 'ids.json')
    assert metrics['polygon/mAP_75'] == 1
    assert 'polygon/camera/FV' in metrics
    argv = [tmp_path / 'list.json', scenes, '--ids', tmp_path / 'ids.json', '--classes', 'car']
    support.tool('score_predictions').main(list(map(str, argv)))
    assert (log().count('class: car'), log().count('class: person')) == (2, 1)
