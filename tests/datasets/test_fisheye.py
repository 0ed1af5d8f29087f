"""`RandomFisheye`, and the two configs that it and the native resolution bring."""

import json

import numpy as np
import pytest
import shapely
from answers import give_answers
from mmcv.transforms import Compose
from mmdet.registry import DATASETS
from painted import CLASSES, painted_ious, painted_photo, pixels_of, write_painted_set
from support import CONFIGS, tiny_config

from mmcrrs.apis import load_config, run_training
from mmcrrs.cameras.lens import WOODSCAPE_FRONT, PolynomialLens
from mmcrrs.data_tools.synthetic import write_dataset
from mmcrrs.datasets import CenteredAffine, RandomFisheye
from mmcrrs.errors import InputError
from mmcrrs.structures import Outlines

TWIN, NATIVE = 'coco/resnet18_crrs_fisheye_cpu.py', 'yolox_s_crrs_native.py'
OPENCV = dict(image_size=[640, 480], K=[180, 0, 335, 0, 178, 228, 0, 0, 1], D=[0.02, -0.01, 0, 0])


def sample(image, outlines, **more):
    return dict(
        img=image,
        img_shape=image.shape[:2],
        gt_bboxes=Outlines(outlines),
        gt_bboxes_labels=np.arange(len(outlines)),
        gt_ignore_flags=np.arange(len(outlines)) == 1,
        **more,
    )


def photo_sample(seed=0, **more):
    return sample(*painted_photo(np.random.default_rng(seed)), **more)


def geometric_steps(cfg):
    """A training pipeline without its colour change, which would repaint the shapes, or packing."""
    steps = cfg.train_dataloader.dataset.pipeline
    return [step for step in steps if step.type not in ('YOLOXHSVRandomAug', 'PackPolygonInputs')]


def ious_of(results):
    outlines, labels = results['gt_bboxes'].geometries, results['gt_bboxes_labels']
    return [iou for _, iou in painted_ious(results['img'], outlines, labels)]


@pytest.mark.parametrize('calibration', [None, OPENCV], ids=['polynomial', 'opencv'])
def test_outlines_keep_to_their_pixels_through_the_fisheye_config(tmp_path, calibration):
    write_painted_set(tmp_path, name='train.json')
    cfg = load_config(CONFIGS / TWIN, data_root=tmp_path)
    steps = geometric_steps(cfg)
    steps[2].prob = 1
    # Half-way between a shape and its surroundings is 127 only if those are black.
    for step in steps:
        if step.type in ('RandomFisheye', 'CenteredAffine'):
            step.border_val = (0, 0, 0)
    if calibration:
        steps[2].calibration = tmp_path / 'lens.json'
        steps[2].calibration.write_text(json.dumps(calibration))
    options = dict(pipeline=steps, metainfo=dict(classes=CLASSES))
    dataset = DATASETS.build({**cfg.train_dataloader.dataset, **options})
    ious = [iou for index in range(80) for iou in ious_of(dataset[index % 4])]
    assert len(ious) > 120
    assert min(ious) >= 0.95


def test_the_fisheye_config_differs_from_its_twin_by_the_transform_alone():
    twin, plain = (
        load_config(CONFIGS / name, work_dir='w').to_dict()
        for name in (TWIN, 'coco/resnet18_crrs_cpu.py')
    )
    assert twin['train_dataloader']['dataset']['pipeline'].pop(2)['type'] == 'RandomFisheye'
    assert twin == plain


def test_the_transform_follows_the_img_scale_switch():
    steps = geometric_steps(load_config(CONFIGS / TWIN, {'img_scale': (320, 320)}))
    results = Compose([dict(steps[2], prob=1)])(photo_sample())
    assert results['img'].shape == (242, 320, 3)
    assert results['lens'] == WOODSCAPE_FRONT.resized(320, 242)


def test_a_later_rotation_pivots_on_the_new_optical_centre(tmp_path):
    (tmp_path / 'lens.json').write_text(json.dumps(OPENCV))
    resize = dict(type='Resize', scale=(200, 200), keep_ratio=True)
    fisheye = RandomFisheye((320, 320), str(tmp_path / 'lens.json'))
    results = Compose([resize, fisheye])(photo_sample())
    marker = shapely.Point(335.5 / 2, 228.5 / 2).buffer(3)
    results.update(sample(results['img'], [marker]))
    still = dict(max_translate_ratio=0, scaling_ratio_range=(1, 1), max_shear_degree=0)
    results = CenteredAffine(max_rotate_degree=180, **still)(results)
    assert results['gt_bboxes'].geometries[0].centroid.distance(marker.centroid) < 1e-3


def test_labels_and_flags_stay_with_the_objects_in_sight():
    transform, lost = RandomFisheye((128, 128)), 0
    boxes = [
        shapely.box(0, 140, 20, 160),
        shapely.box(190, 140, 210, 160),
        shapely.box(380, 140, 400, 160),
    ]
    for _ in range(40):
        results = transform(sample(np.zeros((300, 400, 3), np.uint8), boxes))
        labels = results['gt_bboxes_labels']
        assert labels[results['gt_ignore_flags']].tolist() == [1]
        assert (results['gt_bboxes'].areas.numpy() > 0).tolist() == [True] * len(labels)
        lost += 3 - len(labels)
    assert lost > 0
    assert len(transform(sample(np.zeros((30, 40, 3), np.uint8), []))['gt_bboxes']) == 0


def test_prob_and_the_global_seed_decide_what_is_warped():
    transform, photo = RandomFisheye((64, 64), prob=0.75), photo_sample()

    def run():
        np.random.seed(1)
        return [transform(dict(photo)) for _ in range(80)]

    first, second = run(), run()
    assert all(np.array_equal(a['img'], b['img']) for a, b in zip(first, second, strict=True))
    untouched = [results for results in first if 'lens' not in results]
    assert 10 < len(untouched) < 30
    assert all(results['img'] is photo['img'] for results in untouched)


def test_misuse_is_refused():
    with pytest.raises(InputError, match='prob'):
        RandomFisheye((64, 64), prob=2)
    with pytest.raises(InputError, match='scale'):
        RandomFisheye(256)
    with pytest.raises(InputError, match='LoadOutlines'):
        RandomFisheye((64, 64))(dict(img=np.zeros((8, 8, 3), np.uint8)))
    with pytest.raises(InputError, match=r'a\.png.*already has a fisheye calibration'):
        RandomFisheye((64, 64))(photo_sample(lens=WOODSCAPE_FRONT, img_path='a.png'))
    image = (sample := photo_sample(lens=WOODSCAPE_FRONT))['img']
    assert RandomFisheye((64, 64), pass_calibrated=True)(sample)['img'] is image


def test_the_native_config_turns_about_the_optical_centre_without_shrinking():
    pipeline = Compose(geometric_steps(load_config(CONFIGS / NATIVE))[2:])
    lens = PolynomialLens(1280, 966, WOODSCAPE_FRONT.coefficients, cx_offset=60, cy_offset=-40)
    outlines = [shapely.box(685, 428, 715, 458), shapely.box(1100, 400, 1130, 430)]
    image = np.zeros((966, 1280, 3), np.uint8)
    for channel, outline in enumerate(outlines):
        image[..., channel] = 255 * pixels_of(outline, image.shape)
    heights = []
    for _ in range(10):
        results = pipeline(sample(image, outlines, lens=lens))
        assert results['img'].shape == (992, 1280, 3)
        y, x = np.nonzero(results['img'][..., 0] > 127)
        centre = (1280 - 700 if results['flip'] else 700, 443)
        assert (x.mean() + 0.5, y.mean() + 0.5) == pytest.approx(centre, abs=0.1)
        assert results['gt_bboxes'].areas.tolist() == pytest.approx([900, 900], abs=0.01)
        assert min(ious_of(results)) >= 0.95
        heights.append(results['gt_bboxes'].geometries[1].centroid.y)
    assert np.ptp(heights) > 50


def test_the_native_config_trains_at_full_size(tmp_path, monkeypatch):
    from mmdet.models import YOLOX

    shapes, extract = [], YOLOX.extract_feat
    monkeypatch.setattr(
        YOLOX, 'extract_feat', lambda self, x: shapes.append(x.shape[2:]) or extract(self, x)
    )
    write_dataset(tmp_path / 'data', images=2, width=1280, workers=1)
    options = {
        'img_scale': load_config(CONFIGS / NATIVE).test_dataloader.dataset.pipeline[1].scale,
        'train_dataloader.batch_size': 1,
        'train_dataloader.persistent_workers': False,
    }
    give_answers(monkeypatch)
    metrics = run_training(tiny_config(tmp_path / 'data', tmp_path / 'run', NATIVE, options))
    assert shapes == [(992, 1280)] * 2
    assert metrics['polygon/mAP'] == pytest.approx(1)
