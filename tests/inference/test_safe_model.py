"""Hostile checkpoints. Each payload would only create a file in the test's own folder."""

import copy
import sys

import numpy as np
import pytest
import support
import torch
from lively import assert_same_detections, lively_model, make_checkpoint
from mmdet.models import CSPDarknet
from mmdet.registry import MODELS

from mmcrrs import PolygonInferencer
from mmcrrs.apis import export_onnx
from mmcrrs.checkpoints.format import CHECKPOINT_FORMAT
from mmcrrs.errors import InputError
from mmcrrs.inference.safe_model import SAFE_TYPES, filter_model_cfg

IMAGE = np.random.default_rng(0).integers(0, 256, (60, 80, 3), np.uint8)


@pytest.fixture
def checkpoint(scenes):
    return torch.load(lively_model(scenes)[1], weights_only=True)


@pytest.fixture
def load(checkpoint, tmp_path):
    def load(**options):
        torch.save(checkpoint, tmp_path / 'stranger.pth')
        return PolygonInferencer(tmp_path / 'stranger.pth', 'cpu', **options)

    return load


@pytest.fixture
def mark(tmp_path, monkeypatch):
    """The file that a payload creates. So does importing the package `payload`."""
    path = tmp_path / 'mark'
    (tmp_path / 'payload').mkdir()
    (tmp_path / 'payload' / '__init__.py').write_text(f'open({str(path)!r}, "w").close()')
    monkeypatch.syspath_prepend(tmp_path)
    yield path
    sys.modules.pop('payload', None)


def touching(path):
    return dict(type='io.FileIO', file=str(path), mode='w')


def put(checkpoint, dotted, value):
    node = checkpoint['meta']['mmcrrs']
    *parents, last = (int(key) if key.isdigit() else key for key in dotted.split('.'))
    for key in parents:
        node = node[key]
    node[last] = value


def test_the_payloads_work_on_an_unguarded_registry(mark):
    MODELS.build(touching(mark)).close()
    mark.unlink()
    MODELS.get('payload.Thing')
    assert mark.exists()


def test_a_pickled_call_is_refused(checkpoint, load, mark):
    class Payload:
        def __reduce__(self):
            return open, (str(mark), 'w')

    checkpoint['meta']['note'] = Payload()
    with pytest.raises(InputError, match='could run code'):
        load()
    assert not mark.exists()


@pytest.mark.parametrize(
    'place',
    ['model', 'model.neck', 'model.backbone.act_cfg', 'model.data_preprocessor', 'pipeline.1'],
)
def test_a_callable_as_a_type_is_refused(checkpoint, load, mark, place):
    for payload in (touching(mark), dict(type='payload.Thing'), dict(type='mmdet.payload.Thing')):
        put(checkpoint, place, payload)
        with pytest.raises(InputError, match=r'stranger\.pth.*(FileIO|Thing)'):
            load()
        assert not mark.exists()


def test_training_parts_scopes_and_config_text_are_never_built(checkpoint, load, mark):
    expected = load()(IMAGE)['predictions'][0]
    text = f'open({str(mark)!r}, "w").close()'
    checkpoint['meta'].update(cfg=text, config=text)
    checkpoint['message_hub'] = dict(runtime_info=dict(cfg=text))
    checkpoint['state_dict']['bbox_head.loss_reg.losses.0.own_weight'] = torch.ones(1)
    for place in ('model._scope_', 'model.neck._scope_', 'pipeline.1._scope_'):
        put(checkpoint, place, 'payload')
    for place in ('model.bbox_head.loss_reg', 'model.data_preprocessor.batch_augments'):
        put(checkpoint, place, [touching(mark)])
    for place in ('bbox_head.loss_cls', 'train_cfg.assigner', 'backbone.init_cfg', 'init_cfg'):
        put(checkpoint, f'model.{place}', touching(mark))
    put(checkpoint, 'model.test_cfg.nms.type', text)
    put(checkpoint, 'model.backbone.pretrained', str(mark))
    put(checkpoint, 'pipeline.3', dict(type='PackDetInputs', meta_keys=touching(mark)))
    assert_same_detections(load()(IMAGE)['predictions'][0], expected, 1e-6)
    assert not mark.exists()


def _nested(depth):
    return [] if depth == 0 else [_nested(depth - 1)] * 10


@pytest.mark.parametrize(
    ('place', 'value', 'message'),
    [
        ('format', CHECKPOINT_FORMAT + 1, 'upgrade mmcrrs'),
        ('format', None, 'mmcrrs did not write it'),
        ('model.backbone.type', 'SwinTransformer', 'not known to be safe'),
        ('model.bbox_head.type', 'YOLOXHead', 'box detector'),
        ('model.backbone.widen_factor', 300, 'larger model than its weights'),
        ('model.backbone.deepen_factor', 10_000, 'larger model than its weights'),
        ('model.bbox_head.num_rays', 10**9, 'beyond the limit'),
        ('model.bbox_head.num_rays', 12, 'do not fit its own settings'),
        ('model.bbox_head.strides', _nested(12), 'more than 5,000 settings'),
        ('model.bbox_head.strides', torch.ones(3), 'not plain data'),
        ('model.neck.upsample_cfg', dict(scale_factor=500), 'beyond the limit'),
        ('model.neck.upsample_cfg', dict(scale_factor=1), 'no working model'),
        ('model.test_cfg.nms_pre', 10**9, 'nms_pre'),
        ('pipeline', None, 'no test pipeline'),
        ('pipeline.1.scale', (10**6, 10**6), 'input_size'),
        ('pipeline.1.backend', 'pillow', "'Resize' with backend"),
        ('pipeline.2.size', (10**6, 64), 'pad_size'),
        ('pipeline.3', dict(type='Resize', scale=32), 'one Resize and then one Pad'),
    ],
)
def test_unusable_settings_are_named(checkpoint, load, place, value, message):
    put(checkpoint, place, value)
    with pytest.raises(InputError, match=rf'stranger\.pth.*{message}'):
        load()


def test_broken_weights_and_names_are_refused(checkpoint, load):
    checkpoint['meta']['dataset_meta']['classes'] = ['only']
    with pytest.raises(InputError, match='8 classes, but it names 1'):
        load()
    checkpoint['state_dict']['backbone.stem.conv.bn.weight'][0] = torch.nan
    with pytest.raises(InputError, match='NaN'):
        load()


def test_an_own_layer_must_be_allowed_and_registered(checkpoint, load, monkeypatch):
    put(checkpoint, 'model.backbone.type', 'MyNet')
    with pytest.raises(InputError, match='not registered'):
        load(allow_types=['MyNet'])
    monkeypatch.setitem(MODELS.module_dict, 'MyNet', type('MyNet', (CSPDarknet,), {}))
    with pytest.raises(InputError, match='allow_types'):
        load()
    assert (
        type(load(allow_types=['MyNet']).model.network.module.detector.backbone).__name__ == 'MyNet'
    )


def test_every_safe_type_is_registered():
    layers = [dict(type=name, architecture=dict(depth=1)) for name in sorted(SAFE_TYPES)]
    assert filter_model_cfg(dict(layers=copy.deepcopy(layers))) == dict(layers=layers)


def test_a_resnet_with_ten_rays_loads_without_its_pretrained_weights(scenes, tmp_path):
    backbone = dict(type='ResNet', depth=18, base_channels=16, out_indices=(1, 2, 3))
    options = {
        'model.backbone': dict(backbone, _delete_=True, pretrained=None),
        'model.bbox_head.num_rays': 10,
        'model.test_cfg.max_per_img': 100,
        'model.bbox_head.loss_reg': [dict(type='PolyIoULoss')],
    }
    cfg = support.tiny_config(scenes, tmp_path, options=options)
    cfg.model.backbone.init_cfg = dict(type='Pretrained', checkpoint=str(tmp_path / 'gone.pth'))
    found = PolygonInferencer(make_checkpoint(cfg, scenes, tmp_path / 'a.pth'), 'cpu')(IMAGE)
    assert np.shape(found['predictions'][0]['polygons']) == (100, 10, 2)


SMALL = dict(depth=50, base_channels=16, stem_channels=16)
REPLACING = {
    'RegNet': (dict(arch='regnetx_400mf'), [64, 160, 384]),
    'Res2Net': (dict(SMALL, base_width=4), [128, 256, 512]),
    'ResNeXt': (dict(SMALL, groups=4, base_width=1), [128, 256, 512]),
    'ResNeSt': (dict(SMALL, base_width=4), [128, 256, 512]),
}


def replacing_checkpoint(name, scenes, folder):
    settings, channels = REPLACING[name]
    backbone = dict(settings, type=name, out_indices=(1, 2, 3), norm_eval=False, _delete_=True)
    options = {'model.backbone': backbone, 'model.neck.in_channels': channels}
    cfg = support.tiny_config(scenes, folder, options=options)
    return make_checkpoint(cfg, scenes, folder / 'a.pth')


@pytest.mark.parametrize('half', [False, True])
@pytest.mark.parametrize('name', REPLACING)
def test_a_backbone_that_replaces_its_layers_loads(scenes, tmp_path, name, half):
    saved = torch.load(path := replacing_checkpoint(name, scenes, tmp_path), weights_only=True)
    state = saved['state_dict']
    if half:
        state.update({key: value.half() for key, value in state.items()})
        torch.save(saved, path)
    inferencer = PolygonInferencer(path, 'cpu', allow_types=[name])
    for key, value in inferencer.model.network.module.detector.backbone.named_parameters():
        assert torch.equal(value, state[f'backbone.{key}'].float())
    assert inferencer(IMAGE)['predictions'][0]['polygons']


def test_a_regnet_exports(scenes, tmp_path):
    pytest.importorskip('onnxruntime')
    path = replacing_checkpoint('RegNet', scenes, tmp_path)
    export_onnx(path, tmp_path / 'a.onnx', allow_types=['RegNet'])
    exported = PolygonInferencer(tmp_path / 'a.onnx', 'cpu')(IMAGE)['predictions'][0]
    exact = PolygonInferencer(path, 'cpu', allow_types=['RegNet'], precision='float32')
    direct = exact(IMAGE)['predictions'][0]
    assert_same_detections(exported, direct)


def test_a_layer_that_would_be_replaced_is_limited_too(checkpoint, load):
    backbone = dict(type='ResNeXt', depth=50, base_channels=4096, groups=2, base_width=1)
    put(checkpoint, 'model.backbone', dict(backbone, stem_channels=8))
    with pytest.raises(InputError, match='larger model than its weights'):
        load()
