import copy

import numpy as np
import pytest
import shapely
import support
import torch
from lively import CLASSES, doc_example
from mmdet.evaluation import get_classes
from mmdet.registry import MODELS
from mmengine import Config

from mmcrrs import PolygonInferencer
from mmcrrs.apis import convert_box_checkpoint, load_config, run_training
from mmcrrs.engine.warm_start import warm_start
from mmcrrs.errors import InputError
from mmcrrs.geometry import star_to_polygon
from mmcrrs.models.warm_start import (
    AXIS_SHARE,
    ROUNDNESS,
    box_to_star_map,
    convert_weights,
)

COCO_ROWS = [0, 1, 2, 3, 5, 6, 7, 9]  # Person to truck less the aeroplane, and the traffic light.


@pytest.fixture
def cfg(scenes, tmp_path):
    return support.tiny_config(scenes, tmp_path / 'work')


@pytest.fixture
def star_model(cfg):
    return MODELS.build(copy.deepcopy(cfg.model)).eval()


@pytest.fixture
def box_model(cfg):
    model = copy.deepcopy(cfg.model)
    del model.bbox_head.num_rays, model.bbox_head.loss_reg, model.train_cfg
    model.bbox_head.update(type='YOLOXHead', num_classes=80)
    return MODELS.build(model).eval()


@pytest.fixture
def box_file(box_model, tmp_path):
    """As MMDetection 2 wrote them: `CLASSES`, and the EMA's copies among the weights."""
    state = {**box_model.state_dict(), 'ema_backbone_stem_conv_conv_weight': torch.ones(1)}
    meta = dict(CLASSES=tuple(name.replace('_', ' ') for name in get_classes('coco')))
    torch.save(dict(meta=meta, state_dict=state), tmp_path / 'box.pth')
    return tmp_path / 'box.pth'


@pytest.mark.parametrize('num_rays', [10, 24, 72])
@pytest.mark.parametrize('size', [(30, 30), (300, 150), (12, 30)])
def test_the_star_is_the_stretched_starting_shape(num_rays, size):
    matrix, offset = box_to_star_map(num_rays)
    raw = matrix @ torch.tensor([3, -2, *np.log(size)]).float() + offset
    polygon = star_to_polygon(np.r_[raw[:2], raw[2:].exp()])
    level = (np.abs((polygon - (3, -2)) / size * 2 / AXIS_SHARE) ** ROUNDNESS).sum(1)
    np.testing.assert_allclose(level ** (1 / ROUNDNESS), 1, atol=0.16)
    assert shapely.Polygon(polygon).centroid.coords[0] == pytest.approx((3, -2), abs=1e-3)


def test_the_converted_model_scores_and_places_as_the_box_model(
    star_model, box_model, box_file, log
):
    result = warm_start(star_model, box_file, CLASSES)
    images = torch.rand(1, 3, 64, 96)
    matrix, offset = box_to_star_map(24)
    with torch.no_grad():
        levels = zip(*star_model(images), *box_model(images), strict=True)
    for cls, stars, obj, box_cls, boxes, box_obj in levels:
        expected = box_cls[:, COCO_ROWS], box_obj, boxes.movedim(1, -1) @ matrix.T + offset
        torch.testing.assert_close((cls, obj, stars.movedim(1, -1)), expected)
    assert (result.fresh, result.unused) == ([], ['ema_backbone_stem_conv_conv_weight'])
    for phrase in ('multi_level_conv_reg (6)', 'ema_* (1)', 'truck, traffic light'):
        assert phrase in log()


@pytest.mark.parametrize(
    ('meta', 'rows'),
    [
        ({}, {0: 2, 2: 9}),
        (dict(dataset_meta=dict(classes=['x', 'CAR', *map(str, range(78))])), {0: 1}),
    ],
)
def test_class_rows_go_by_name_and_new_ones_stay(star_model, box_model, meta, rows):
    classes = ['Car', 'scooter', 'traffic light', *'abcde']
    source, name = box_model.state_dict(), 'bbox_head.multi_level_conv_cls.1.weight'
    checkpoint = dict(meta=meta, state_dict={f'module.{k}': v for k, v in source.items()})
    result = convert_weights(checkpoint, star_model.state_dict(), classes)
    for row in range(8):
        expected = source[name][rows[row]] if row in rows else star_model.state_dict()[name][row]
        assert torch.equal(result.weights[name][row], expected)
    assert result.known_classes == [classes[row] for row in rows]
    assert 'scooter' in result.new_classes


def test_a_checkpoint_that_does_not_fit_is_refused(star_model, box_model):
    target, wider = star_model.state_dict(), box_model.state_dict()
    rays = 'bbox_head.multi_level_conv_reg.0.bias'
    wider['neck.out_convs.0.bn.bias'] = torch.zeros(99)
    for checkpoint, message in [
        (wider, r'first neck\.out_convs\.0\.bn\.bias'),
        (dict(target, **{rays: torch.zeros(14)}), f'first {rays}'),
        ({'fc.weight': torch.ones(1)}, 'not a YOLOX'),
        (dict(meta=dict(CLASSES=['a']), state_dict=wider), 'names 1 classes'),
    ]:
        with pytest.raises(InputError, match=message):
            convert_weights(checkpoint, target, CLASSES)


def test_the_switch_starts_a_run_and_not_a_resume(cfg, box_model, box_file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(doc_example('warm-start.md', 'warm_start ='), {}, example := {})
    cfg.merge_from_dict({**example, 'optim_wrapper.optimizer.lr': 1e-9})
    cfg.update(val_cfg=None, val_dataloader=None, val_evaluator=None)
    cfg.default_hooks.checkpoint.save_best = None
    run_training(copy.deepcopy(cfg), resume=True)
    saved = torch.load(tmp_path / 'work' / 'epoch_1.pth', weights_only=True)
    name = 'backbone.stem.conv.conv.weight'
    for weights in (saved['state_dict'][name], saved['ema_state_dict'][f'module.{name}']):
        torch.testing.assert_close(weights, box_model.state_dict()[name])
    box_file.unlink()
    run_training(cfg, resume=True)
    assert any('warm_start is not used' in log.read_text() for log in tmp_path.rglob('*.log'))


def test_the_tool_writes_a_checkpoint_that_predicts(cfg, box_file, tmp_path):
    cfg.test_dataloader.dataset.class_tags = {name: [name] for name in [*CLASSES[:7], 'new']}
    cfg.model.test_cfg.max_per_img = 100
    cfg.dump(tmp_path / 'config.py')
    argv = [str(tmp_path / 'config.py'), str(box_file), str(tmp_path / 'star.pth')]
    support.tool('convert_box_checkpoint').main(argv)
    found = PolygonInferencer(tmp_path / 'star.pth', 'cpu')(np.zeros((60, 80), np.uint8))
    assert np.shape(found['predictions'][0]['polygons']) == (100, 24, 2)
    assert 'new' not in found['predictions'][0]['names']
    with pytest.raises(InputError, match='this is an input'):
        convert_box_checkpoint(cfg, box_file, box_file, overwrite=True)


def test_a_box_model_that_was_trained_on_other_inputs_is_refused(cfg, box_file, tmp_path):
    checkpoint = torch.load(box_file, weights_only=True)
    inputs = 'mean=[123.0, 116.0, 103.0], std=[58.0, 57.0, 57.0], bgr_to_rgb=True'
    checkpoint['meta']['cfg'] = f'model = dict(data_preprocessor=dict({inputs}))'
    torch.save(checkpoint, tmp_path / 'normalised.pth')
    with pytest.raises(InputError, match=r'normalised\.pth: .*other inputs.*123\.0'):
        convert_box_checkpoint(copy.deepcopy(cfg), tmp_path / 'normalised.pth', tmp_path / 'a.pth')
    cfg.model.data_preprocessor.update(mean=[123, 116, 103], std=[58, 57, 57], bgr_to_rgb=True)
    assert convert_box_checkpoint(cfg, tmp_path / 'normalised.pth', tmp_path / 'a.pth').weights


def test_a_refiner_leaves_the_converted_polygons_as_they_are(cfg, box_file, tmp_path):
    image = np.random.default_rng(0).integers(0, 256, (60, 80, 3), np.uint8)
    found, cfg.model.test_cfg.max_per_img = [], 100
    for name, refiner in dict(plain=None, refined=dict(type='RayRefiner')).items():
        cfg.model.bbox_head.update(num_rays=36, truth='outline', refiner=refiner)
        convert_box_checkpoint(copy.deepcopy(cfg), box_file, tmp_path / f'{name}.pth')
        found.append(PolygonInferencer(tmp_path / f'{name}.pth', 'cpu')(image)['predictions'][0])
    weights = torch.load(tmp_path / 'refined.pth', weights_only=True)['state_dict']
    assert 'bbox_head.refiner.correct.weight' in weights
    assert np.shape(found[0]['polygons']) == (100, 36, 2)
    np.testing.assert_allclose(found[1]['polygons'], found[0]['polygons'], atol=1e-3)


def test_the_woodscape_config_takes_all_of_mmdetections_yolox_s():
    import mmdet

    folder = f'{mmdet.__path__[0]}/.mim/configs/yolox'
    cfg = load_config(support.CONFIGS / 'yolox_s_crrs_warm_start.py')
    stock = Config.fromfile(f'{folder}/yolox_s_8xb8-300e_coco.py').model
    with open(f'{folder}/metafile.yml', encoding='utf-8') as file:
        assert f'Weights: {cfg.warm_start}\n' in file.read()
    for key in ('mean', 'std', 'bgr_to_rgb'):
        assert cfg.model.data_preprocessor.get(key) == stock.data_preprocessor.get(key)
    source, target = (MODELS.build(model).state_dict() for model in (stock, cfg.model))
    result = convert_weights(source, target, CLASSES)
    assert result.fresh == result.unused == result.new_classes == []
