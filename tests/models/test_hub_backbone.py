"""The DINOv2 recipe from end to end, on a tiny backbone with random weights in a local folder."""

import shutil

import numpy as np
import pytest
import support
import torch
import transformers
from answers import give_answers
from lively import assert_same_detections, lively_model
from safetensors.torch import load_file

from mmcrrs import PolygonInferencer
from mmcrrs.apis import export_onnx, run_test, run_training
from mmcrrs.engine import reuse
from mmcrrs.errors import InputError
from mmcrrs.inference.network import load_network
from mmcrrs.inference.onnx_network import load_onnx
from mmcrrs.models import HubBackbone
from mmcrrs.models.refiners import base


@pytest.fixture(scope='module')
def folder(tmp_path_factory):
    return support.tiny_backbone(tmp_path_factory.mktemp('backbone'))


@pytest.fixture(scope='module')
def run(tmp_path_factory, scenes, folder):
    """A run whose backbone's folder has gone since, with how many views it computed."""
    work, computed = tmp_path_factory.mktemp('dino'), []
    source = shutil.copytree(folder, work / 'backbone')
    stock = reuse.FeatureStore.__call__

    def counting(store, compute, images):
        return stock(store, lambda new: computed.append(len(new)) or compute(new), images)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reuse.FeatureStore, '__call__', counting)
        run_training(support.dino_config(scenes, work, source, max_epochs=4))
    shutil.rmtree(source)
    return work / 'epoch_4.pth', sum(computed)


@pytest.mark.parametrize(('bfloat16', 'tolerance'), [(False, 1e-4), (True, 0.15)])
def test_its_features_are_the_librarys_own(folder, bfloat16, tolerance):
    backbone, images = (
        HubBackbone(str(folder), (1, 2), bfloat16=bfloat16),
        torch.randn(2, 3, 64, 96),
    )
    backbone.init_weights()
    model = transformers.AutoModel.from_pretrained(folder)
    resized = torch.nn.functional.interpolate(images, (56, 84), mode='bilinear')
    states = model(resized, output_hidden_states=True).hidden_states[1:3]
    expected = torch.cat([model.layernorm(state)[:, 1:] for state in states], 2)
    found = backbone(images)[0].flatten(2).transpose(1, 2)
    torch.testing.assert_close(found, expected, atol=tolerance, rtol=0)


@pytest.mark.parametrize(
    'shape',
    [dict(use_swiglu_ffn=True, qkv_bias=False, image_size=140), dict(num_register_tokens=3)],
)
def test_every_kind_of_dinov2_gives_the_librarys_features(tmp_path, shape):
    kind = 'dinov2_with_registers' if 'num_register_tokens' in shape else 'dinov2'
    shape = dict(shape, hidden_size=32, num_hidden_layers=2, num_attention_heads=2, patch_size=16)
    config = transformers.AutoConfig.for_model(kind, **shape)
    classifier = transformers.AutoModelForImageClassification.from_config(config).eval()
    for weight in classifier.parameters():
        weight.data.normal_(std=0.3)
    classifier.save_pretrained(tmp_path)
    backbone, images = HubBackbone(str(tmp_path), [2], bfloat16=False), torch.randn(2, 3, 64, 96)
    backbone.init_weights()
    expected = classifier.base_model(images).last_hidden_state[:, -24:]
    found = backbone(images)[0].flatten(2).transpose(1, 2)
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)


def test_a_damaged_file_is_named(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / 'copy')
    (copy / 'model.safetensors').write_bytes(b'cut')
    with pytest.raises(InputError, match=r'model\.safetensors: it is damaged'):
        HubBackbone(str(copy), [1]).init_weights()


def test_only_the_last_blocks_learn(folder):
    backbone = HubBackbone(str(folder), (1, 3), trained_blocks=1)
    backbone(torch.randn(1, 3, 32, 32))[0].square().sum().backward()
    learning = {name for name, p in backbone.named_parameters() if p.grad is not None}
    assert learning and all(name.startswith('model.encoder.layer.2.') for name in learning)


def test_a_missing_model_says_what_to_download(tmp_path):
    with pytest.raises(InputError, match=r'config\.json and model\.safetensors'):
        HubBackbone(str(tmp_path))


def test_a_checkpoint_has_the_frozen_weights_under_the_hubs_names(run, folder):
    saved = torch.load(run[0], weights_only=True)['state_dict']
    own = {k.removeprefix('backbone.model.'): v for k, v in saved.items() if 'backbone.' in k}
    torch.testing.assert_close(own, load_file(folder / 'model.safetensors'), atol=0, rtol=0)


def test_it_is_tested_without_its_backbones_files(run, folder, scenes, tmp_path, monkeypatch):
    stock, seen = HubBackbone.features, []
    monkeypatch.setattr(HubBackbone, 'features', lambda *a: seen.append(stock(*a)) or seen[-1])
    for backbone in (run[0].parent / 'backbone', folder):
        run_test(support.dino_config(scenes, tmp_path, backbone), run[0])
    without, beside = torch.cat(seen).chunk(2)
    assert torch.equal(without, beside)


def test_it_resumes_without_its_backbones_files(run, scenes, tmp_path, monkeypatch):
    cfg = support.dino_config(scenes, tmp_path, run[0].parent / 'backbone', max_epochs=4)
    give_answers(monkeypatch)
    assert run_training(cfg, str(run[0]))['polygon/mAP'] == pytest.approx(1)


@pytest.mark.parametrize('bfloat16', [False, True])
def test_by_default_it_predicts_as_it_is_tested(run, monkeypatch, bfloat16):
    if bfloat16 and not torch.backends.cpu.get_cpu_capability().startswith('AVX'):
        pytest.skip('needs a CPU that has or can emulate bfloat16')
    for module in ('models.backbones.hub', 'inference.speeding'):
        monkeypatch.setattr(f'mmcrrs.{module}.cpu_has_bfloat16', lambda: bfloat16)
    images = torch.from_numpy(support.photo(0, (96, 64)))[None]
    found = PolygonInferencer(run[0], 'cpu').model.network.module(images)
    tested = load_network(run[0])[0](images)
    torch.testing.assert_close(found.stars, tested.stars, atol=0.01, rtol=1e-4)


def test_each_views_features_are_computed_once(run):
    assert run[1] == 2 * 8  # Two views of each image, for three epochs and for one.


def test_a_resumed_run_ends_with_the_weights_of_one_that_was_not_stopped(
    scenes, folder, tmp_path, monkeypatch
):
    monkeypatch.setattr(base, 'JITTER', 0)  # A resume draws other noise for this and for dropout.
    options = {'default_hooks.checkpoint.max_keep_ckpts': 4, 'model.neck.dropout': 0}
    for resume in (False, str(tmp_path / 'epoch_2.pth')):
        run_training(support.dino_config(scenes, tmp_path, folder, options, 4), resume)
    whole, resumed = (
        torch.load(tmp_path / f / 'epoch_4.pth', weights_only=True) for f in ('', 'run_2')
    )
    torch.testing.assert_close(resumed['state_dict'], whole['state_dict'], atol=1e-4, rtol=0)


def test_the_store_keeps_to_its_bound_and_never_gives_other_pixels_features():
    store, images = (
        reuse.FeatureStore(max_bytes=2 * 2 * 48),
        torch.randint(99, (3, 3, 4, 4)).float(),
    )
    for _ in range(2):
        assert torch.equal(store(lambda new: 2 * new, images), 2 * images)
        assert store.size == 2 * 2 * 48
        images[0, 0, 0, 0] += 1
    assert torch.equal(store(None, images[[1]]), 2 * images[[1]])


def confident(checkpoint, path):
    content = torch.load(checkpoint, weights_only=True)
    for name, tensor in content['state_dict'].items():
        if 'multi_level_conv_cls' in name or 'multi_level_conv_obj' in name:
            tensor.copy_(torch.zeros_like(tensor) if 'bias' in name else 3 * tensor)
    content['meta']['mmcrrs']['model']['backbone']['bfloat16'] = False
    torch.save(content, path)
    return path


@pytest.mark.modern
def test_it_predicts_offline_and_as_an_onnx_file(run, scenes, tmp_path):
    checkpoint, image = (
        confident(run[0], tmp_path / 'model.pth'),
        scenes / 'rgb_images/00003_MVL.png',
    )
    export_onnx(checkpoint, tmp_path / 'model.onnx')
    ours, theirs = (
        PolygonInferencer(f, 'cpu')(image, score_thr=0.05)
        for f in (checkpoint, tmp_path / 'model.onnx')
    )
    assert_same_detections(ours['predictions'][0], theirs['predictions'][0])
    assert np.shape(ours['predictions'][0]['polygons'])[1:] == (48, 2)


@pytest.mark.modern
def test_int8_is_near_float32_and_alike_in_any_batch(run, scenes, tmp_path):
    import onnx

    export_onnx(run[0], path := tmp_path / 'model.onnx', int8=True)
    kinds = [node.op_type for node in onnx.load(path).graph.node]
    assert kinds.count('MatMulInteger') == 3 * 5  # Of each block's six layers.
    images = torch.from_numpy(np.stack([support.photo(seed, (96, 64)) for seed in range(2)]))
    rounded = load_onnx(path)[0]
    expected = load_network(run[0])[0](images).stars
    stars = np.concatenate([rounded.run(image[None])[1] for image in images.numpy()])
    torch.testing.assert_close(torch.from_numpy(stars), expected, atol=0.5, rtol=0.02)
    together, alone = (rounded.candidates(own.numpy(), 0)[-1] for own in (images[:2], images[1:2]))
    np.testing.assert_equal(together.columns(), alone.columns())

    with pytest.raises(InputError, match='--int8 is for models with a DINOv2'):
        export_onnx(lively_model(scenes)[1], tmp_path / 'other.onnx', int8=True)


@pytest.mark.parametrize(
    ('change', 'cause'),
    [
        (None, 'would fetch one'),
        (dict(model_type='timm_backbone'), 'model_type must be one of'),
        (dict(attn_implementation='someone/kernel'), 'cannot hold this attn_implementation'),
        (dict(patch_size=1), 'patch_size must be'),
        (dict(hidden_size=4096), 'larger model than its weights'),
    ],
)
def test_a_strangers_checkpoint_cannot_ask_for_more(run, tmp_path, change, cause):
    content = torch.load(run[0], weights_only=True)
    backbone = content['meta']['mmcrrs']['model']['backbone']
    backbone['architecture'] = change and backbone['architecture'] | change
    torch.save(content, tmp_path / 'model.pth')
    with pytest.raises(InputError, match=cause):
        PolygonInferencer(tmp_path / 'model.pth', 'cpu')
