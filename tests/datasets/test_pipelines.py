"""Outlines stay on their pixels through the transforms."""

import copy

import mmcv.transforms
import numpy as np
import pytest
import shapely
import torch
from mmdet.registry import DATASETS, MODELS
from mmengine.dataset import Compose, pseudo_collate
from mmengine.logging import MessageHub
from support import CONFIGS, shapely_iou, write_coco

from mmcrrs.apis import load_config
from mmcrrs.cameras.lens import WOODSCAPE_FRONT
from mmcrrs.config.walking import nested_dicts
from mmcrrs.errors import InputError
from mmcrrs.geometry import mask_to_outline, outline_to_star, star_to_polygon
from mmcrrs.structures import Outlines

END = [dict(type='SampleEqualAngleRays'), dict(type='PackPolygonInputs')]


def sample(*outlines, size=(100, 100), ignored=()):
    return dict(
        img=np.zeros((size[1], size[0], 3), np.uint8),
        img_shape=size[::-1],
        ori_shape=size[::-1],
        gt_bboxes=Outlines(outlines),
        gt_bboxes_labels=np.arange(len(outlines)),
        gt_ignore_flags=np.isin(np.arange(len(outlines)), ignored),
    )


@pytest.fixture(scope='module')
def painted(tmp_path_factory):
    """A COCO file of one image with separate, concave, pure red shapes on black."""
    root = tmp_path_factory.mktemp('painted')
    rng = np.random.default_rng(0)
    centres = [(x, y) for x in (170, 480, 800, 1110) for y in (160, 480, 800)]
    rings = [star_to_polygon(np.array([*c, *rng.uniform(70, 140, 7)])) for c in centres]
    y, x = np.indices((966, 1280)) + 0.5
    image = np.zeros((966, 1280, 3), np.uint8)
    image[shapely.contains_xy(shapely.MultiPolygon(list(shapely.polygons(rings))), x, y), 2] = 255
    annotations = [dict(segmentation=[ring.ravel().tolist()]) for ring in rings]
    return write_coco(root, annotations, size=(1280, 966), image=image)


def painted_dataset(name, painted):
    """A shipped config's model settings, and its training data with the painted image in it."""
    cfg = load_config(CONFIGS / name)
    leaf = next(node for node in nested_dicts(cfg.train_dataloader) if 'data_root' in node)
    pipeline = leaf.pipeline
    leaf.clear()
    leaf.update(painted, type='CocoPolygonDataset', pipeline=pipeline)
    return cfg.model.data_preprocessor, DATASETS.build(cfg.train_dataloader.dataset)


def red(image):
    """Where a BGR image (3, H, W) is more red than not, after any change of colour."""
    excess = (image[2] - image[0]).numpy()
    return excess > np.median(excess[excess > 100]) / 2


@pytest.mark.parametrize(
    'name',
    [
        'yolox_s_crrs.py',
        'yolox_s_crrs_mosaic.py',
        'yolox_s_crrs_plus.py',
        'demo.py',
        'coco/resnet18_crrs_cpu.py',
        'coco/dinov2_s_crrs_cpu.py',
    ],
)
def test_outlines_keep_to_their_pixels_in_each_shipped_pipeline(name, painted, monkeypatch):
    settings, dataset = painted_dataset(name, painted)
    preprocessor = MODELS.build(dict(settings, mean=None, std=None, bgr_to_rgb=False))
    seen = []
    pack = (
        dataset.pipeline[-1]
        if isinstance(dataset.pipeline, list)
        else dataset.pipeline.transforms[-1]
    )
    packing = pack.transform
    monkeypatch.setattr(pack, 'transform', lambda r: seen.append(r['gt_bboxes']) or packing(r))
    sizes, checked = set(), 0
    for seed in range(12):
        np.random.seed(seed)
        MessageHub.get_current_instance().update_info('iter', 10 * seed)
        packed = dataset[0]
        before = packed['data_samples'].gt_instances.stars.clone()
        batch = preprocessor(pseudo_collate([packed]), training=True)
        stars = batch['data_samples'][0].gt_instances.stars
        sizes.add(batch['inputs'].shape[2:])
        scale = float(stars[0, 2] / before[0, 2])
        pixels = mask_to_outline(red(batch['inputs'][0].float()))
        for outline, star in zip(seen[-1].geometries, stars, strict=True):
            outline = shapely.transform(outline, lambda points, scale=scale: points * scale)
            np.testing.assert_allclose(star, outline_to_star(outline), rtol=1e-4)
            if outline.area > 500:
                assert shapely_iou(outline, pixels & outline.buffer(4)) >= 0.95
                checked += 1
    assert checked > 50
    assert (len(sizes) > 2) == bool(settings.batch_augments)


@pytest.mark.parametrize(
    'step',
    [
        dict(type='RandomAffine', scaling_ratio_range=(2, 2), max_rotate_degree=5),
        dict(type='CenteredAffine', max_aspect_ratio=2, max_rotate_degree=180),
        dict(type='RandomFlip', prob=1.0, direction='vertical'),
        dict(type='RandomFlip', prob=1.0, direction='diagonal'),
        dict(type='RandomCrop', crop_size=(70, 70)),
        dict(type='RandomShift', prob=1.0),
        dict(type='Expand', prob=1.0, ratio_range=(1.5, 2)),
        dict(type='Rotate', prob=1.0, img_border_value=0),
        dict(type='ShearX', prob=1.0, img_border_value=0),
        dict(type='TranslateY', prob=1.0, img_border_value=0),
    ],
    ids=lambda step: step['type'],
)
def test_stock_transforms_move_outlines_to_a_fraction_of_a_pixel(step):
    results = sample(shapely.box(20, 20, 60, 45) | shapely.box(20, 20, 35, 60))
    results['img'][20:45, 20:60, 2] = results['img'][20:60, 20:35, 2] = 255
    results = Compose([step])(results)
    weight = (results['img'][..., 2].astype(float) - results['img'][..., 0]).clip(0) / 255
    y, x = np.indices(weight.shape) + 0.5
    outline = results['gt_bboxes'].geometries[0]
    assert outline.area == pytest.approx(weight.sum(), rel=0.02)
    centroid = [np.average(x, weights=weight), np.average(y, weights=weight)]
    assert outline.centroid.coords[0] == pytest.approx(centroid, abs=0.15)


def test_rotation_pivots_on_the_optical_centre():
    x, y = WOODSCAPE_FRONT.center
    results = sample(shapely.Point(x, y).buffer(50), size=(1280, 966))
    steps = [
        dict(type='Resize', scale=(640, 640), keep_ratio=True),
        dict(type='CenteredAffine', max_rotate_degree=180, max_translate_ratio=0),
    ]
    moved = Compose(steps)(dict(results, lens=WOODSCAPE_FRONT))['gt_bboxes'].geometries[0]
    assert moved.centroid.coords[0] == pytest.approx((x / 2, y / 2), abs=1e-3)


def test_a_bar_whose_box_enters_the_frame_while_its_pixels_do_not_is_dropped():
    bar = shapely.LineString([(80, 150), (150, 80)]).buffer(3)
    assert Outlines([bar, shapely.box(90, 90, 120, 120)]).is_inside((100, 100)).tolist() == [
        False,
        True,
    ]
    packed = Compose(END)(sample(bar, shapely.box(-50, 0, 50, 20)))['data_samples'].gt_instances
    assert packed.labels.tolist() == [1]
    assert packed.stars[0, :2].tolist() == [25, 10]


def test_packing_separates_ignore_regions_and_survives_an_empty_image():
    results = sample(shapely.box(0, 0, 9, 9), shapely.box(20, 20, 40, 50), ignored=[1])
    packed = Compose(END)(results)['data_samples']
    assert packed.gt_instances.bboxes.tolist() == [[0, 0, 9, 9]]
    assert packed.ignored_instances.bboxes.tolist() == [[20, 20, 40, 50]]
    assert packed.ignore_edges.shape == (4, 4)
    empty = Compose([dict(type='CenteredAffine'), dict(type='FilterAnnotations'), *END])(sample())
    assert empty['data_samples'].gt_instances.stars.shape == (0, 26)


def test_copies_are_independent():
    outlines = Outlines([shapely.box(0, 0, 2, 2)])
    copy.deepcopy(outlines).translate_([5, 5])
    outlines.clone().rescale_([3, 3])
    assert outlines.bounds.tolist() == [[0, 0, 2, 2]]


@pytest.mark.parametrize(
    ('steps', 'message'),
    [
        ([mmcv.transforms.Resize(scale=(50, 50))], 'transform Resize works on box coordinates'),
        ([mmcv.transforms.CenterCrop(50)], 'transform CenterCrop works on box coordinates'),
        (
            [dict(type='MinIoURandomCrop', min_ious=(0.1,) * 999)],
            'transform MinIoURandomCrop works',
        ),
        (
            [END[0], dict(type='RandomFlip', prob=1.0)],
            'RandomFlip comes after SampleEqualAngleRays',
        ),
        ([END[1]], 'needs SampleEqualAngleRays'),
        (
            [dict(type='Resize', scale=(50, 50)), dict(type='LoadOutlines')],
            'LoadOutlines must come',
        ),
    ],
)
def test_a_pipeline_that_would_lose_the_outlines_is_refused(steps, message):
    with pytest.raises(InputError, match=message):
        Compose(steps)(sample(shapely.box(10, 10, 60, 60)))


def test_batch_resize_scales_every_target_by_one_factor():
    results = sample(
        shapely.box(8, 8, 40, 24), shapely.box(50, 20, 90, 60), size=(128, 96), ignored=[1]
    )
    steps = [END[0], dict(END[1], outline_vertices=16)]
    packed = Compose(steps)(results)['data_samples']
    (ring,) = packed.gt_instances.outlines
    assert shapely.Polygon(ring).equals(shapely.box(8, 8, 40, 24))
    before = copy.deepcopy(packed)
    resize = MODELS.build(dict(type='IsotropicBatchResize', scale_range=(1.25, 1.25)))
    inputs, (after,) = resize(torch.zeros(1, 3, 96, 128), [packed])
    assert inputs.shape[2:] == (128, 160)
    assert after.img_shape == (120, 160)
    for read in (
        lambda s: s.gt_instances.stars,
        lambda s: s.gt_instances.outlines,
        lambda s: s.gt_instances.bboxes,
        lambda s: s.ignored_instances.bboxes,
        lambda s: s.ignore_edges,
    ):
        torch.testing.assert_close(read(after), read(before) * 1.25)


@pytest.mark.parametrize(('prob', 'least', 'most'), [(1, 40, 40), (0, 0, 10)])
def test_an_object_crop_holds_a_lone_small_object_whole(prob, least, most):
    crop = dict(type='ObjectCrop', crop_size=(96, 64), prob=prob, scaling_ratio_range=(1, 1))
    views = [
        Compose([crop])(sample(shapely.box(700, 150, 720, 170), size=(900, 600))) for _ in range(40)
    ]
    assert {view['img'].shape for view in views} == {(64, 96, 3)}
    assert least <= sum(view['gt_bboxes'].areas.sum() > 395 for view in views) <= most
