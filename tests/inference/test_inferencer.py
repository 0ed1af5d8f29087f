import json
import shutil

import cv2
import numpy as np
import pytest
import torch
from lively import CLASSES, assert_same_detections, doc_example, lively_model
from mmcv.transforms import Compose
from mmdet.apis import inference_detector, init_detector
from mmdet.structures import DetDataSample

from mmcrrs import PolygonInferencer
from mmcrrs.apis import load_config
from mmcrrs.errors import InputError
from mmcrrs.inference import speeding
from mmcrrs.inference.network import load_network
from mmcrrs.inference.settings import Settings
from mmcrrs.pixels import read_image


@pytest.fixture
def inferencer(scenes):
    return PolygonInferencer(lively_model(scenes)[1], 'cpu')


@pytest.fixture
def image(scenes):
    return read_image(scenes / 'rgb_images' / '00001_FV.png')


def test_a_training_checkpoint_alone_is_enough(trained, scenes):
    config, checkpoint = trained
    path = str(scenes / 'rgb_images' / '00002_RV.png')
    cfg = load_config(config, {'model.test_cfg.score_thr': 0})
    expected = inference_detector(init_detector(cfg, str(checkpoint), 'random', 'cpu'), path)
    found = PolygonInferencer(checkpoint, 'cpu', max_per_img=100)(path, score_thr=0)['predictions'][
        0
    ]
    assert len(found['scores']) == 100
    # This model's scores are nearly all tied, so which polygons survive is up to rounding.
    np.testing.assert_allclose(found['scores'][0], expected.pred_instances.scores[0], rtol=1e-4)


def test_agrees_with_mmdetection_on_paths_and_arrays_of_any_shape(image, scenes, tmp_path):
    config, checkpoint = lively_model(scenes)
    inferencer = PolygonInferencer(checkpoint, 'cpu', precision='float32')
    # An array changes the pipeline in the model's config for good, so paths need their own model.
    models = [init_detector(str(config), str(checkpoint), 'random', 'cpu') for _ in range(2)]
    for size in [(160, 121), (140, 140), (75, 203)]:
        array, path = cv2.resize(image, size), str(tmp_path / 'a.png')
        cv2.imwrite(path, array)
        ours = inferencer([path, array])['predictions']
        for found, model, source in zip(ours, models, (path, array), strict=True):
            assert_same_detections(found, inference_detector(model, source).pred_instances, 0.01)


@pytest.mark.skipif(not speeding.cpu_has_bfloat16(), reason='needs a CPU with bfloat16')
def test_bfloat16_moves_every_prior_only_a_little(inferencer, image, scenes):
    images = torch.from_numpy(inferencer.settings.frame(image)[0])[None]
    quick, exact = (
        inferencer.model.network.module(images),
        load_network(lively_model(scenes)[1])[0](images),
    )
    assert quick.polygons.dtype == quick.scores.dtype == torch.float32
    shift = (quick.polygons - exact.polygons).norm(dim=-1) / exact.stars[..., 2:]
    assert 0 < shift.median() < 0.05
    assert np.corrcoef(quick.scores, exact.scores)[0, 1] > 0.98


def test_results_do_not_depend_on_the_batch(inferencer, image):
    images = [image, np.rot90(image), image[::-1], image[:40]]
    alone, together = (inferencer(images, batch_size=size)['predictions'] for size in (1, 4))
    for a, b in zip(alone, together, strict=True):
        assert_same_detections(a, b, 0.01)
    assert alone[0]['scores'] != alone[2]['scores']


def test_a_folder_gives_plain_data_in_name_order(inferencer, scenes):
    result = inferencer(scenes / 'rgb_images', batch_size=5, score_thr=0.35)
    found = json.loads(json.dumps(result['predictions']))
    assert [f['path'] for f in found] == sorted(map(str, (scenes / 'rgb_images').iterdir()))
    assert min(score for f in found for score in f['scores']) >= 0.35
    assert found[0]['names'] == [CLASSES[label] for label in found[0]['labels']]
    assert result['visualization'] == []


def test_samples_and_pictures(inferencer, image):
    before = image.copy()
    result = inferencer(image, return_datasamples=True, return_vis=True)
    (sample,), (picture,) = result['predictions'], result['visualization']
    assert isinstance(sample, DetDataSample)
    assert sample.pred_instances.polygons.shape == (30, 24, 2)
    assert picture.shape == image.shape
    assert (picture != image).any()
    assert np.array_equal(image, before)
    nothing = inferencer(image, score_thr=1, return_vis=True)
    assert nothing['predictions'][0]['polygons'] == []
    assert np.array_equal(nothing['visualization'][0], image)


def test_grey_alpha_and_deep_arrays_equal_their_colour_image(inferencer, image):
    grey = image[..., 0]
    colour = np.dstack([grey] * 3)
    arrays = [colour, grey, grey[..., None], np.dstack([colour, grey]), colour * np.uint16(257)]
    first, *others = inferencer(arrays)['predictions']
    assert first['scores']
    assert others == [first] * 4


@pytest.mark.parametrize(
    ('source', 'options', 'message'),
    [
        (np.zeros((9, 9, 3), np.float32), {}, 'uint8 or uint16'),
        (np.zeros((3, 9, 9), np.uint8), {}, 'must have shape'),
        (np.zeros((0, 9, 3), np.uint8), {}, 'pixels'),
        (torch.zeros(3), {}, 'path or a NumPy array'),
        ('missing.png', {}, 'missing.png'),
        (np.zeros((9, 9), np.uint8), dict(batch_size=0), 'batch_size'),
        (np.zeros((9, 9), np.uint8), dict(score_thr=30), 'score_thr'),
    ],
)
def test_bad_input_is_named(scenes, source, options, message):
    with pytest.raises(InputError, match=message):
        PolygonInferencer(lively_model(scenes)[1], 'cpu')(source, **options)


def test_a_cap_that_costs_objects_is_named_once_and_can_be_lifted(scenes, image, caplog):
    checkpoint = lively_model(scenes)[1]
    lifted = PolygonInferencer(checkpoint, 'cpu', max_per_img=0)(image)['predictions'][0]
    assert len(lifted['scores']) > 100 and 'more objects than' not in caplog.text
    capped = PolygonInferencer(checkpoint, 'cpu')([image, image])['predictions'][0]
    assert capped['scores'] == lifted['scores'][:30]
    assert caplog.text.count('than max_per_img=30 allows') == 1 and '--max-per-img 0' in caplog.text
    few = PolygonInferencer(checkpoint, 'cpu', nms_pre=5)(image)['predictions'][0]
    assert len(few['scores']) <= 5 and 'than nms_pre=5 allows' in caplog.text


def test_12_bit_images_share_one_scale_in_a_call(inferencer, image):
    pair = [image, image // 8]
    deep = [own.astype(np.uint16) << 4 for own in pair]
    assert inferencer(deep)['predictions'] == inferencer(pair)['predictions']


def test_a_missing_device_is_named(scenes):
    with pytest.raises(InputError, match='cuda:99'):
        PolygonInferencer(lively_model(scenes)[1], 'cuda:99')


@pytest.mark.parametrize(
    'steps',
    [
        [],
        [dict(type='Resize', scale=(64, 48))],
        [dict(type='Resize', scale=50, keep_ratio=True, interpolation='area')],
        [dict(type='Pad', size_divisor=32, pad_val=7)],
        [dict(type='mmdet.Pad', pad_to_square=True, pad_val=dict(img=(1.0, 2.0, 3.0)))],
        [
            dict(type='Resize', scale=(96, 64), keep_ratio=True),
            dict(type='Pad', size=(96, 64), pad_val=dict(img=(114, 114, 114))),
        ],
    ],
)
def test_framing_equals_mmdetections_transforms(steps):
    pipeline = [dict(type='LoadImageFromFile'), *steps, dict(type='PackDetInputs')]
    meta = dict(dataset_meta=dict(classes=['a']), mmcrrs=dict(model={}, pipeline=pipeline))
    settings, rng = Settings.from_meta(meta), np.random.default_rng(0)
    assert Settings.from_metadata(settings.to_metadata()).to_metadata() == settings.to_metadata()
    for shape in rng.integers(10, 200, (10, 2)):
        image = rng.integers(0, 256, (*shape, 3), np.uint8)
        expected = Compose(steps)(dict(img=image, img_shape=image.shape[:2]))
        framed, scale = settings.frame(image)
        assert np.array_equal(framed, expected['img'])
        assert scale == expected.get('scale_factor', (1, 1))


def test_the_documented_examples_run_and_agree(scenes, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(speeding, 'cpu_has_bfloat16', lambda: False)
    for source, name in zip(lively_model(scenes), ('config.py', 'model.pth'), strict=True):
        shutil.copy(source, name)
    shutil.copy(scenes / 'rgb_images' / '00001_FV.png', 'street.png')
    exec(doc_example('python.md', 'return_vis=True'), ours := {})
    assert '24 vertices' in capsys.readouterr().out
    assert ours['picture'].shape == (121, 160, 3)
    exec(doc_example('mmdetection.md', 'init_detector'), theirs := {})
    np.testing.assert_allclose(ours['found']['polygons'][0], theirs['polygons'][0], atol=0.1)
