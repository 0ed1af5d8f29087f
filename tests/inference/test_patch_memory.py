"""A DINOv2 network that redoes only some patches, against the network as it is trained."""

import copy

import numpy as np
import pytest
import support
import torch
from mmdet.registry import MODELS
from mmengine.registry import init_default_scope

from mmcrrs.inference import speeding
from mmcrrs.inference.network import StarNetwork
from mmcrrs.inference.quick import products
from mmcrrs.inference.torch_network import TorchNetwork
from mmcrrs.models.refiners import ContourRefiner

SHAPE = dict(model_type='dinov2', hidden_size=32, num_hidden_layers=3, num_attention_heads=2)
SHAPE |= dict(patch_size=14)
GATED = dict(model_type='dinov2_with_registers', num_register_tokens=3, use_swiglu_ffn=True)
KINDS = dict(
    street={},
    gated={'model.backbone.architecture': SHAPE | GATED | dict(qkv_bias=False, patch_size=16)},
    rays={'model.bbox_head.refiner': dict(_delete_=True, type='RayRefiner')},
    projected={'model.bbox_head.refiner.fine_channels': 0, 'model.neck.fine_channels': 0},
    depthwise={'model.bbox_head.use_depthwise': True},
)
ROWS, COLUMNS = 10, 14


def standardise(layer, _, logits):
    gain = 3 / logits.std()
    layer.weight *= gain
    layer.bias.copy_((layer.bias - logits.mean()) * gain - 6)


def networks(kind='street', precision='float32'):
    """A plain network with random weights, and its rebuilt copy."""
    options = {'model.backbone.architecture': SHAPE, 'model.neck.hidden': 16, **KINDS[kind]}
    if kind != 'rays':
        options |= {'model.bbox_head.refiner.hidden': 8, 'model.bbox_head.refiner.vertices': 16}
    cfg = support.dino_config('unused', 'unused', 'unused', options)
    init_default_scope('mmdet')
    torch.manual_seed(0)
    detector = MODELS.build(cfg.model).eval().requires_grad_(False)
    for name, weight in detector.named_parameters():
        if weight.ndim > 1:
            weight.normal_(std=weight[0].numel() ** -0.5)
        else:
            weight.normal_(name.endswith(('weight', 'lambda1')), 0.1)
    plain, head = StarNetwork(detector), detector.bbox_head
    # A few priors in every part of a picture stand out.
    hooks = [layer.register_forward_hook(standardise) for layer in head.multi_level_conv_obj]
    plain(torch.from_numpy(picture(9, (96, 96))[None]))
    for hook in hooks:
        hook.remove()
    quick = TorchNetwork(copy.deepcopy(plain), torch.device('cpu'), precision)
    detector.backbone.bfloat16 = False
    return plain, quick


def picture(seed, shape=(16 * ROWS, 16 * COLUMNS)):
    return np.random.default_rng(seed).integers(0, 256, (*shape, 3), np.uint8)


def assert_same(found, expected):
    assert len(found) == len(expected) > 0
    assert np.array_equal(found.labels, expected.labels)
    np.testing.assert_allclose(found.scores, expected.scores, atol=1e-4)
    np.testing.assert_allclose(found.polygons, expected.polygons, atol=0.02)


def plainly(plain, image):
    return plain(torch.from_numpy(image[None])).images()[0].candidates(0.01)


@pytest.mark.parametrize('kind', KINDS)
def test_reuse_with_every_patch_changed_equals_the_plain_network(kind):
    plain, quick = networks(kind)
    memory, every = quick.new_memory(), {0: np.ones((5, 7), bool)}
    for image in (picture(0, (70, 100)), picture(1, (70, 100))):  # The network must pad these.
        assert_same(memory.candidates([image], every, 0.01)[0], plainly(plain, image))
        assert_same(quick.candidates([image], 0.01)[0], plainly(plain, image))


@pytest.mark.parametrize('kind', ['street', 'gated'])
def test_redoing_patches_that_have_not_changed_changes_nothing(kind):
    plain, quick = networks(kind)
    memory, images = quick.new_memory(), [picture(0), picture(1)]
    rng = np.random.default_rng(0)
    for share in (1, 0.1, 0.1):
        patches = {view: rng.random((ROWS, COLUMNS)) < share for view in (3, 8)}
        for found, image in zip(memory.candidates(images, patches, 0.01), images, strict=True):
            assert_same(found, plainly(plain, image))


@pytest.mark.parametrize(('kind', 'onednn'), [*((k, False) for k in KINDS), ('street', True)])
def test_all_that_follows_the_backbone_is_exact_wherever_a_change_is(kind, onednn, monkeypatch):
    monkeypatch.setattr(products, 'USE_ONEDNN', onednn and torch.backends.mkldnn.is_available())
    plain, quick = networks(kind)
    memory, image, rng = quick.new_memory(), picture(0), np.random.default_rng(0)
    first = memory.candidates([image], {0: np.ones((ROWS, COLUMNS), bool)}, 0.01)[0]
    for seed, place in enumerate([(5, 5), (0, 0), (-1, -1), *rng.integers(ROWS, size=(2, 2))], 1):
        patches = np.zeros((ROWS, COLUMNS), bool)
        patches[tuple(place)] = True
        image = np.where(patches.repeat(16, 0).repeat(16, 1)[..., None], picture(seed), image)
        (found,) = memory.candidates([image], {0: patches}, 0.01)
        kept = memory.views[0].tokens.features[-patches.size :].T.reshape(1, -1, ROWS, COLUMNS)
        monkeypatch.setattr(plain.detector.backbone, 'features', lambda _, kept=kept: kept)
        assert_same(found, plainly(plain, image))
    assert not np.array_equal(found.scores, first.scores)


def test_a_changed_patch_gets_its_new_features_and_only_rings_near_it_are_redone(monkeypatch):
    plain, quick = networks()
    memory, image, patches = quick.new_memory(), picture(0), np.zeros((ROWS, COLUMNS), bool)
    patches[0, 0], refined, stock = True, [], ContourRefiner.refine
    monkeypatch.setattr(
        ContourRefiner, 'refine', lambda *given: refined.append(len(given[2])) or stock(*given)
    )
    for mask in (np.ones_like(patches), patches):
        memory.candidates([image], {0: mask}, 0.01)
    old = memory.views[0].tokens.features[1].clone()
    image[:16, :16] = 255
    memory.candidates([image], {0: patches}, 0.01)
    assert 0 < refined[-1] < refined[0] / 2
    features = []
    plain.detector.backbone.register_forward_hook(lambda _, __, out: features.append(out[0]))
    plainly(plain, image)
    new, true = memory.views[0].tokens.features[1], features[0][0, :, 0, 0]
    assert (new - true).norm() < 0.05 * (old - true).norm()


def test_bfloat16_redoes_patches_as_it_does_pictures(monkeypatch):
    try:
        products.Product(torch.ones(2, 2), None, torch.bfloat16)(torch.ones(2, 2))
    except RuntimeError:  # On this CPU only torch's own slow product takes it.
        monkeypatch.setattr(torch.backends.mkldnn, 'is_available', lambda: False)
    monkeypatch.setattr(speeding, 'cpu_has_bfloat16', lambda: True)
    features = []
    for precision in ('auto', 'float32'):
        memory = networks(precision=precision)[1].new_memory()
        for mask in (np.ones((ROWS, COLUMNS), bool), np.eye(ROWS, COLUMNS, dtype=bool)):
            memory.candidates([picture(0)], {0: mask}, 0.01)
        features.append(memory.views[0].tokens.features)
    assert 1e-4 < (features[0] - features[1]).abs().mean() < 0.02
