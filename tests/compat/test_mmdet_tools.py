"""MMDetection's own scripts, started by tools/mmdet_tool.py."""

import os
import re
import runpy
import sys

import mmengine
import numpy as np
import pytest
import support
from labelled import L_SHAPE, labelme, pixels_of, save, shape
from mmdet.registry import DATASETS, MODELS
from PIL import Image

from mmcrrs.apis import load_config, make_config, run_test, run_training
from mmcrrs.compat.mmdet_tools import TOOL_DIR, _only_images_of
from mmcrrs.data_tools.convert import convert_dataset
from mmcrrs.datasets.wrappers import records
from mmcrrs.errors import InputError


def run(*arguments):
    support.tool('mmdet_tool').main([str(argument) for argument in arguments])


@pytest.fixture(scope='module')
def own(tmp_path_factory):
    """A generated config with mosaic, trained and tested, in its folder."""
    root = tmp_path_factory.mktemp('tools')
    for number in range(6):
        save(root / 'photos' / f'{number}.png', support.photo(number, (80, 50)))
        save(root / 'photos' / f'{number}.json', labelme([shape()], f'{number}.png'))
    convert_dataset('labelme', root / 'photos', root / 'coco.json')
    make_config(root / 'coco.json', root / 'own.py', base='demo.py', val_ratio=0.35)
    with open(root / 'own.py', 'a') as file:
        file.write('mosaic = True\nimg_scale = (96, 64)\n')
        file.write('model = dict(test_cfg=dict(score_thr=0, max_per_img=3))\n')
    options = {'train_dataloader.batch_size': 2, 'default_hooks.logger.interval': 1}
    cfg = load_config(root / 'own.py', options, work_dir=root / 'work', max_epochs=2)
    run_training(cfg)
    run_test(cfg, root / 'work', out=str(root / 'out.pkl'))
    return root


def test_browse_dataset_draws_the_outlines(own, tmp_path):
    options = [f'pipeline_steps.{step}=None' for step in ('CenteredAffine', 'RandomFlip')]
    config = save(
        tmp_path / 'plain.py',
        f'_base_ = {str(own / "own.py")!r}\nmosaic = False\nimg_scale = (80, 64)',
    )
    options += ['pipeline_steps.YOLOXHSVRandomAug=None']
    run(
        'browse_dataset',
        config,
        '--not-show',
        '--output-dir',
        tmp_path / 'out',
        '--cfg-options',
        *options,
    )
    pictures = sorted((tmp_path / 'out').iterdir())
    assert len(pictures) == 4
    drawn, plain = (
        np.array(Image.open(p))[:50] for p in (pictures[0], own / 'photos' / pictures[0].name)
    )
    changed = (drawn != plain).any(2)
    assert changed[pixels_of(L_SHAPE.boundary.buffer(0.6))].mean() > 0.95
    assert not changed[25:35, 32:41].any()  # The corner that a box would have.


def test_the_tools_that_read_predictions(own, tmp_path, monkeypatch):
    monkeypatch.delattr(os, 'fork')  # As on Windows. macOS and Python 3.14 do not use it either.
    run('confusion_matrix', own / 'own.py', own / 'out.pkl', tmp_path)
    assert Image.open(tmp_path / 'confusion_matrix.png').width > 50
    run('analyze_results', own / 'own.py', own / 'out.pkl', tmp_path, '--topk', 1)
    assert [len(list((tmp_path / kind).iterdir())) for kind in ('good', 'bad')] == [1, 1]


def test_analyze_logs_plots_the_loss(own, tmp_path, capsys):
    log = min(own.glob('work/*/vis_data/scalars.json'))
    log = log.with_name(f'{log.parents[1].name}.json')
    run('analyze_logs.py', 'plot_curve', log, '--keys', 'loss', '--out', tmp_path / 'loss.png')
    assert Image.open(tmp_path / 'loss.png').width > 50
    run('analyze_logs', 'cal_train_time', log, '--include-outliers')
    assert 'average iter time: 0.' in capsys.readouterr().out


def test_get_flops_sees_the_configs_input_size(own, capsys):
    run('get_flops', own / 'own.py', '--num-images', 1)
    assert 'Input shape: (64, 96)' in capsys.readouterr().out


@pytest.mark.parametrize('kind', ['RayRefiner', 'ContourRefiner'])
def test_get_flops_counts_the_refiner(own, kind, capsys):
    counts = []
    for passes in (1, 2):
        refiner = [
            f'model.bbox_head.refiner.{part}' for part in (f'type={kind}', f'passes={passes}')
        ]
        run('get_flops', own / 'own.py', '--num-images', 1, '--cfg-options', *refiner)
        number, unit = re.search(r'Flops: ([\d.]+)([MG])', capsys.readouterr().out).groups()
        counts.append(float(number) * dict(M=1e6, G=1e9)[unit])
    # In a pass, each vertex of 100 shapes goes through each layer once. The layer that takes the
    # mean of a contour's vertices, and those that serve all passes, add little or nothing.
    model = MODELS.build(dict(type=kind, in_channels=4, stride=8))
    each = sum(layer.weight.numel() for layer in (model.embed, *model.mix))
    vertices = getattr(model, 'vertices', 24)
    assert counts[1] - counts[0] == pytest.approx(100 * vertices * each, rel=0.1)


def test_test_time_augmentation_is_refused_by_name(own, monkeypatch):
    arguments = [own / 'own.py', own / 'work/epoch_2.pth', '--work-dir', own / 'tta', '--tta']
    monkeypatch.setattr(sys, 'argv', ['test.py', *map(str, arguments)])
    monkeypatch.setenv('LOCAL_RANK', '0')
    with pytest.raises(InputError, match='--tta'), pytest.warns(UserWarning, match='tta_'):
        runpy.run_path(str(TOOL_DIR / 'test.py'), run_name='__main__')


def test_an_unknown_tool_lists_the_known():
    with pytest.raises(InputError, match='browse_dataset'):
        run('browse')


def test_results_that_lack_an_image_are_paired_with_their_own(own, tmp_path):
    first, second = mmengine.load(own / 'out.pkl')
    mmengine.dump([second], tmp_path / 'one.pkl')
    with _only_images_of(str(tmp_path / 'one.pkl')):
        dataset = DATASETS.build(load_config(own / 'own.py').test_dataloader.dataset)
    assert [record['img_path'] for record in records(dataset)] == [second['img_path']]
    run('confusion_matrix', own / 'own.py', tmp_path / 'one.pkl', tmp_path)
    mmengine.dump([dict(first, img_path='other.png')], tmp_path / 'one.pkl')
    with pytest.raises(InputError, match=r'other\.png is not in'):
        run('confusion_matrix', own / 'own.py', tmp_path / 'one.pkl', tmp_path)
