import json

import numpy as np
import pytest
import shapely
import support
import torch
from lively import CLASSES, doc_example, lively_model
from mmdet.evaluation import CocoMetric
from pycocotools import mask as coco_mask

from mmcrrs import PolygonInferencer
from mmcrrs.apis import load_config, run_prediction, run_test
from mmcrrs.compat.coco_metric import align_coco_metric
from mmcrrs.datasets import CocoPolygonDataset, WoodScapeDataset
from mmcrrs.errors import InputError
from mmcrrs.geometry import star_to_polygon
from mmcrrs.models.postprocess import Decoded, polygon_masks, select_detections


def test_masks_cover_their_polygons():
    polygons = star_to_polygon(torch.tensor(support.random_stars(np.random.default_rng(0), 3)))
    bitmaps = polygon_masks(polygons, (130, 200), 'bitmap')
    y, x = np.mgrid[:130, :200] + 0.5
    for polygon, bitmap in zip(polygons.numpy(), bitmaps.numpy(), strict=True):
        inside = shapely.contains_xy(shapely.Polygon(polygon), x, y)
        assert (inside & bitmap).sum() / (inside | bitmap).sum() > 0.96
    decoded = coco_mask.decode(polygon_masks(polygons, (130, 200), 'rle'))
    assert np.array_equal(decoded.transpose(2, 0, 1), bitmaps)
    assert polygon_masks(polygons[:0], (130, 200), 'bitmap').shape == (0, 130, 200)
    assert polygon_masks(polygons[:0], (130, 200), 'rle') == []


def test_masks_are_opt_in():
    stars = torch.full((1, 26), 9.0)
    priors = Decoded(star_to_polygon(stars), stars, torch.ones(1), torch.zeros(1).long())
    assert 'masks' not in select_detections(priors, image_shape=(9, 9))
    with pytest.raises(InputError, match="'rle', 'bitmap'"):
        select_detections(priors, dict(masks=True), image_shape=(9, 9))


def test_a_model_finds_its_own_predictions_in_any_category_order(scenes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config, checkpoint = lively_model(scenes)
    image, root = scenes / 'rgb_images' / '00001_FV.png', tmp_path / 'data' / 'mine'
    run_prediction(PolygonInferencer(checkpoint, 'cpu'), image, root, pictures=False)
    truth = json.loads((root / 'predictions.json').read_text())
    truth['annotations'] = [a for a in truth['annotations'] if a['category_id'] > 3]
    new_id = dict(enumerate([7, 3, 90, 12, 1, 40, 5, 2], 1))
    truth['categories'] = [dict(c, id=new_id[c['id']]) for c in reversed(truth['categories'])]
    present = {CLASSES[a['category_id'] - 1] for a in truth['annotations']}
    for annotation in truth['annotations']:
        annotation['category_id'] = new_id[annotation['category_id']]
    (root / 'val.json').write_text(json.dumps(truth))

    cfg = load_config(config, work_dir=tmp_path)
    exec(doc_example('mmdetection.md', 'CocoMetric'), {}, example := {})
    cfg.merge_from_dict(example)
    cfg.test_evaluator.classwise = True
    cfg.test_dataloader.dataset = dict(
        type='CocoPolygonDataset',
        ann_file=str(root / 'val.json'),
        data_prefix=dict(img=str(image.parent)),
        metainfo=dict(classes=CLASSES),
        test_mode=True,
        pipeline=cfg.test_dataloader.dataset.pipeline,
    )
    metrics = run_test(cfg, checkpoint)
    assert metrics['coco/bbox_mAP'] == 1
    assert metrics['coco/segm_mAP'] > 0.9  # A polygon outside the image has an empty mask.
    assert 1 < len(present) < len(CLASSES)
    assert {name for name in CLASSES if metrics[f'coco/{name}_precision'] > 0.5} == present


def test_a_metric_that_cannot_be_right_is_refused(scenes, tmp_path):
    annotation = dict(segmentation=[[0, 0, 9, 0, 9, 9]])
    dataset = CocoPolygonDataset(**support.write_coco(tmp_path, [annotation]))
    with pytest.raises(InputError, match="ann_file to score 'segm'"):
        align_coco_metric(CocoMetric(metric='segm'), dataset)
    with pytest.raises(InputError, match=r'the id 0 is a\.png there, and 00001_FV\.png in'):
        align_coco_metric(CocoMetric(dataset.ann_file), WoodScapeDataset(data_root=str(scenes)))
    support.write_coco(tmp_path, [annotation], categories=[dict(id=1, name='other')])
    with pytest.raises(InputError, match=r"no categories named \['thing'\]"):
        align_coco_metric(CocoMetric(dataset.ann_file), dataset)
