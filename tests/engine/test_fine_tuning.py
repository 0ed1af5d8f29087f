"""Partly labelled sets, keeping a model's classes, and the views that a checkpoint gets."""

import numpy as np
import pytest
import support
import torch

from mmcrrs import Predictor
from mmcrrs.apis import run_test, run_training
from mmcrrs.compat.checkpoint_loading import read_file
from mmcrrs.datasets.transforms import RandomDegrade
from mmcrrs.engine.keeping import KeepHook
from mmcrrs.engine.views_loop import ViewsTestLoop
from mmcrrs.errors import InputError
from mmcrrs.inference.network import load_network
from mmcrrs.models.targets import Targets, sparing_unlabelled
from mmcrrs.pixels import read_image

KEPT = ['bicycle', 'car', 'motorcycle', 'bus', 'train', 'truck', 'traffic light']


@pytest.fixture(scope='module')
def first(tmp_path_factory, scenes):
    work = tmp_path_factory.mktemp('first')
    backbone = support.tiny_backbone(work / 'backbone')
    run_training(support.dino_config(scenes, work, backbone, max_epochs=3))
    return work, backbone


def test_a_prior_is_spared_only_where_its_best_class_is_unlabelled():
    logits = torch.tensor([[[2.0, 0, 0], [0, 2, 0], [0, 0, 2]]] * 2)
    targets = Targets(*[torch.zeros(0)] * 4, torch.tensor([[True, False, False]] * 2))
    spared = sparing_unlabelled(targets, logits, [[2], []]).ignored
    assert spared.tolist() == [[True, False, True], [True, False, False]]


def tuned(first, scenes, folder, keep, epochs=4, **changes):
    undrawn = 'animal', 'caravan', 'curb', 'fence', 'nature', 'trailer', 'void'
    tags = dict(person=['person'], **{name: [tag] for name, tag in zip(KEPT, undrawn, strict=True)})
    options = {'warm_start': str(first[0]), 'train_cfg.val_interval': 99, **changes}
    options |= {f'{side}_dataloader.dataset.class_tags': tags for side in ('train', 'val', 'test')}
    if keep:
        options['train_dataloader.dataset.unlabelled'] = KEPT
        options['default_hooks.keep'] = dict(type='KeepHook')
    return support.dino_config(scenes, folder, first[1], options, epochs)


def class_logits(path, scenes):
    network, _ = load_network(path)
    image = torch.from_numpy(read_image(min(scenes.glob('rgb_images/*'))))
    outputs = []
    network.detector.bbox_head.register_forward_hook(lambda *call: outputs.append(call[2]))
    with torch.no_grad():
        network(image[None])
    return outputs[0][0][0][:, 1:]


def test_kept_classes_answer_much_as_they_did(first, scenes, tmp_path):
    drift = {}
    for keep in (False, True):
        run_training(tuned(first, scenes, folder := tmp_path / str(keep), keep, 15))
        drift[keep] = (class_logits(folder, scenes) - class_logits(first[0], scenes)).abs().mean()
    assert 0 < drift[True] < drift[False] / 2


def test_a_resumed_run_keeps_to_the_first_model_and_not_to_its_own(
    first, scenes, tmp_path, monkeypatch
):
    teachers = []
    monkeypatch.setattr(
        KeepHook, 'after_train', lambda hook, _: teachers.append(hook._first.state_dict())
    )
    options = {'default_hooks.checkpoint.max_keep_ckpts': 4}
    run_training(tuned(first, scenes, tmp_path / 'a', True, 2, **options))
    run_training(tuned(first, scenes, tmp_path / 'b', True, 2), str(tmp_path / 'a/epoch_1.pth'))
    torch.testing.assert_close(teachers[0], teachers[1], atol=0, rtol=0)
    with pytest.raises(InputError, match='KeepHook needs a warm_start'):
        run_training(tuned(first, scenes, tmp_path / 'c', True, warm_start=None))


@pytest.mark.parametrize(
    ('scores', 'best'),
    [((0.3, 0.305, 0.2), 'whole'), ((0.3, 0.4, 0.405), 'tiles'), ((0.3, 0.2, 0.4), 'auto')],
)
def test_the_best_views_go_into_the_checkpoints(first, scenes, tmp_path, monkeypatch, scores, best):
    real, tried = ViewsTestLoop.score, []

    def score(loop):
        assert 'polygon/mAP' in real(loop)
        tried.append(loop._predictor.viewer.mode)
        return {'polygon/mAP': scores[len(tried) - 1]}

    monkeypatch.setattr(ViewsTestLoop, 'score', score)
    run_training(support.dino_config(scenes, tmp_path, first[1], {'views': 'best'}))
    assert tried == ['whole', 'tiles', 'auto']
    saved = [read_file(path)['meta']['mmcrrs']['views'] for path in tmp_path.glob('*.pth')]
    assert saved == [best, best] and Predictor(tmp_path).viewer.mode == best


def test_a_model_is_tested_through_the_views_that_it_predicts_with(
    first, scenes, tmp_path, monkeypatch
):
    run_training(support.dino_config(scenes, tmp_path, first[1], {'views': 'tiles'}))
    real, modes = Predictor.results, set()

    def results(predictor, *arguments):
        for result in real(predictor, *arguments):
            modes.add(result.mode)
            yield result

    monkeypatch.setattr(Predictor, 'results', results)
    run_test(support.dino_config(scenes, tmp_path / 'test', first[1]), tmp_path)
    assert modes == {'tiles'}
    with pytest.raises(InputError, match=r"views must be one of .*'best'"):
        run_training(support.dino_config(scenes, tmp_path / 'b', first[1], {'views': 'tile'}))


@pytest.mark.parametrize('change', ['blur', 'grey', 'noise', 'jpeg'])
def test_each_degradation_does_its_own_harm_and_moves_nothing(change):
    image = np.full((64, 64, 3), (200, 60, 20), np.uint8)
    image[16:48, 24:40] = 250
    shares = dict.fromkeys(('blur', 'grey', 'noise', 'jpeg'), 0) | {change: 1}
    worse = RandomDegrade(**shares)(dict(img=image.copy()))['img']
    assert worse.shape == image.shape and worse.dtype == np.uint8 and (worse != image).any()
    assert (np.ptp(worse, axis=2) == 0).all() == (change == 'grey')
    assert (worse[:8].std((0, 1)).max() > 2) == (change == 'noise')
    bright = worse.min(2) > (int(worse[32, 32].min()) + int(worse[2, 2].min())) / 2
    assert np.argwhere(bright).mean(0) == pytest.approx([31.5, 31.5], abs=0.6)
