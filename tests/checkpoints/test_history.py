"""A model is never scored on what it was trained on, and reads pixels as it was trained to."""

import json
import pickle
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from lively import assert_same_detections, lively_model, make_checkpoint
from support import tiny_config

from mmcrrs import PolygonInferencer
from mmcrrs.apis import load_config, run_prediction, run_test, run_training, score_predictions
from mmcrrs.datasets import WoodScapeDataset
from mmcrrs.datasets.wrappers import records
from mmcrrs.engine.running import build_runner
from mmcrrs.errors import InputError
from mmcrrs.likeness import file_digest
from mmcrrs.pixels import read_image

EVERY_IMAGE = {'test_dataloader.dataset.split': 'all'}


def names(dataset):
    return sorted(Path(record['img_path']).name for record in records(dataset))


def scored(config, checkpoint, work_dir, options=None, **arguments):
    options = dict(options or {}, load_from=str(checkpoint))
    runner = build_runner(load_config(config, options, work_dir=work_dir, **arguments))
    return names(runner.test_dataloader.dataset)


def side(scenes, split, **options):
    return names(WoodScapeDataset(data_root=str(scenes), split=split, val_ratio=0.15, **options))


def read_logs(work_dir):
    return ''.join(path.read_text() for path in work_dir.glob('*/*.log'))


def test_training_images_are_left_out_under_any_name_and_saved_again(trained, scenes, tmp_path):
    root = shutil.copytree(scenes, tmp_path / 'data')
    for path in list(root.glob('*/0*')):
        path = path.rename(path.with_name(f'9{path.name}'))
        if path.parent.name == 'rgb_images':
            cv2.imwrite(str(path), read_image(path), [cv2.IMWRITE_PNG_COMPRESSION, 0])
    kept = scored(*trained, tmp_path, EVERY_IMAGE, data_root=root)
    assert kept == [f'9{name}' for name in side(scenes, 'val')]
    assert 'trained on 10 of the 12 images to score' in read_logs(tmp_path)
    assert len(scored(*trained, tmp_path, dict(EVERY_IMAGE, score_trained=True))) == 12
    with pytest.raises(InputError, match=r'none is left.*score_trained=True'):
        scored(*trained, tmp_path, {'test_dataloader.dataset.split': 'train'})


def test_a_fine_tune_remembers_what_its_start_was_trained_on(trained, scenes, tmp_path):
    (tmp_path / 'one.txt').write_text(side(scenes, 'val')[0])
    options = {
        'load_from': str(trained[1]),
        'train_dataloader.dataset.ann_file': str(tmp_path / 'one.txt'),
        'val_dataloader.dataset.split': 'all',
    }
    run_training(tiny_config(scenes, tmp_path, options=options))
    assert 'outlines of 1 images' in read_logs(tmp_path)
    kept = scored(trained[0], tmp_path / 'epoch_1.pth', tmp_path, EVERY_IMAGE)
    assert kept == side(scenes, 'val')[1:]


def test_a_predictions_file_marks_them_and_no_truth_scores_them(trained, scenes, tmp_path, log):
    run_prediction(PolygonInferencer(trained[1]), scenes / 'rgb_images', tmp_path, pictures=False)
    images = json.loads((found := tmp_path / 'predictions.json').read_text())['images']
    assert [i['file_name'] for i in images if i.get('trained_on')] == side(scenes, 'train')
    config = tmp_path / 'all.py'
    config.write_text(
        f"_base_ = {str(trained[0])!r}\ntest_dataloader = dict(dataset=dict(split='all'))"
    )
    for truth in (config, scenes):
        score_predictions(found, truth)
    assert log().count('Predictions, against the true outlines of 2 images') == 2
    assert 'outlines of 12 images' not in log()
    score_predictions(found, scenes, score_trained=True)
    assert 'outlines of 12 images' in log() and 'this is no validation score' in log()


def as_format_2(source, target, images):
    checkpoint = torch.load(source, weights_only=True)
    history = dict(images=''.join(map(file_digest, images)), legacy_split=False)
    checkpoint['meta']['mmcrrs'].update(format=2, history=history)
    torch.save(checkpoint, target)
    return target


def test_a_checkpoint_of_0_2_0_is_tested_and_resumed_on_the_split_that_it_had(
    trained, scenes, tmp_path
):
    paths = sorted(scenes.glob('rgb_images/*'))
    unseen, seen = [path.name for path in paths[:2]], paths[2:]
    assert unseen != side(scenes, 'val')
    old = as_format_2(trained[1], tmp_path / 'old.pth', seen)
    assert scored(trained[0], old, tmp_path) == unseen
    assert PolygonInferencer(old, 'cpu').settings.history.images == set(map(file_digest, seen))
    resuming = dict(resume=True, load_from=str(old))
    runner = build_runner(load_config(trained[0], resuming, work_dir=tmp_path / 'run'))
    runner.train()
    assert runner.epoch == 2 and names(runner.val_dataloader.dataset) == unseen
    assert names(runner.train_dataloader.dataset) == [path.name for path in seen]


def test_no_frame_of_a_clip_that_a_model_knows_is_scored(trained, scenes, tmp_path):
    root = shutil.copytree(scenes, tmp_path / 'data')
    paths = sorted(root.glob('rgb_images/*'))
    for first, second in zip(paths[::2], paths[1::2], strict=True):
        cv2.imwrite(str(second), np.roll(read_image(first), 2, 1))
    old = as_format_2(trained[1], tmp_path / 'old.pth', paths[2::2])
    assert scored(trained[0], old, tmp_path, data_root=root) == [path.name for path in paths[:2]]
    old = as_format_2(trained[1], tmp_path / 'old.pth', paths[::2])
    with pytest.raises(InputError, match='others of the same clips, so none is left'):
        scored(trained[0], old, tmp_path, data_root=root)


def as_format_1(source, target):
    checkpoint = torch.load(source, weights_only=True)
    del checkpoint['meta']['mmcrrs']['history']
    checkpoint['meta']['mmcrrs']['format'] = 1
    torch.save(checkpoint, target)
    return target


def test_a_checkpoint_of_0_1_0_is_not_scored_on_a_seeded_split(trained, scenes, tmp_path):
    old, refusal = as_format_1(trained[1], tmp_path / 'old.pth'), r'0\.1\.0.*make_config --val'
    with pytest.raises(InputError, match=refusal):
        scored(trained[0], old, tmp_path)
    assert scored(trained[0], old, tmp_path, dict(score_trained=True)) == side(scenes, 'val')
    (tmp_path / 'new.txt').write_text('00001_FV.png')
    listed = {'test_dataloader.dataset.ann_file': str(tmp_path / 'new.txt')}
    assert scored(trained[0], old, tmp_path, listed) == ['00001_FV.png']

    # Nor are its predictions, or a model that is fine-tuned from it.
    image = scenes / 'rgb_images/00001_FV.png'
    run_prediction(PolygonInferencer(old), image, tmp_path, pictures=False)
    with pytest.raises(InputError, match=refusal):
        score_predictions(tmp_path / 'predictions.json', trained[0])
    assert run_training(tiny_config(scenes, tmp_path, options={'load_from': str(old)})) == {}
    assert 'trains without validation' in read_logs(tmp_path)
    with pytest.raises(InputError, match=refusal):
        scored(trained[0], tmp_path / 'epoch_1.pth', tmp_path)


def test_a_checkpoint_of_0_1_0_keeps_the_caps_that_were_its_defaults(scenes, tmp_path, caplog):
    options = {'model.bbox_head.refiner': dict(type='RayRefiner'), 'img_scale': (256, 192)}
    new = make_checkpoint(
        tiny_config(scenes, tmp_path, options=options), scenes, tmp_path / 'a.pth'
    )
    old, image = as_format_1(new, tmp_path / 'old.pth'), scenes / 'rgb_images/00001_FV.png'

    def found(checkpoint, **caps):
        return PolygonInferencer(checkpoint, 'cpu', **caps)(image)['predictions'][0]

    assert found(old) == found(new, max_per_img=100, nms_pre=1000, top_k=300) != found(new)
    assert found(old, max_per_img=0, nms_pre=0, top_k=0) == found(new)
    found(old, max_per_img=0)
    assert 'than top_k=300 allows' in caplog.text


def test_a_cap_that_is_too_low_for_the_test_set_is_named(trained, tmp_path):
    scored(*trained, tmp_path)
    assert 'can lower the score' not in read_logs(tmp_path)
    scored(*trained, tmp_path, {'model.test_cfg.max_per_img': 3})
    assert 'model.test_cfg.max_per_img=3 can lower the score' in read_logs(tmp_path)


@pytest.fixture
def deep(scenes, tmp_path):
    """The scenes as a 12-bit camera would save them."""
    root = shutil.copytree(scenes, tmp_path / 'deep')
    for path in root.glob('rgb_images/*'):
        cv2.imwrite(str(path), read_image(path).astype(np.uint16) << 4)
    return root


def test_12_bit_images_train_the_same_model_which_keeps_their_scale(
    trained, scenes, deep, tmp_path
):
    run_training(tiny_config(deep, tmp_path, max_epochs=2))
    ours, theirs = (
        torch.load(p, weights_only=True) for p in (tmp_path / 'epoch_2.pth', trained[1])
    )
    torch.testing.assert_close(ours['state_dict'], theirs['state_dict'])
    inferencer = PolygonInferencer(tmp_path, 'cpu')
    night = read_image(scenes / 'rgb_images/00001_FV.png') // 16
    predictor = inferencer.predictor()
    framed = [predictor(image).frame.image for image in (night, night.astype(np.uint16) << 4)]
    assert inferencer.settings.bit_depth == 12 and np.array_equal(*framed)


def test_an_8_bit_model_finds_and_draws_the_same_in_12_bit_images(scenes, deep, tmp_path):
    config, checkpoint = lively_model(scenes)
    results = []
    for root in (scenes, deep):
        work = tmp_path / f'work_{root.name}'
        cfg = load_config(config, work_dir=work, data_root=root)
        run_test(cfg, checkpoint, show_dir=work / 'shown', out=str(work / 'found.pkl'))
        found = pickle.loads((work / 'found.pkl').read_bytes())[0]['pred_instances']
        results.append((found, read_image(work / 'shown/00001_FV.png')))
    assert_same_detections(results[0][0], results[1][0], 1e-4)
    assert np.array_equal(results[0][1], results[1][1])
