"""Two processes, through the shipped scripts."""

import json
import os
import shutil
import socket
import subprocess
import sys

import mmengine
import pytest
import torch
from support import ROOT, dino_config, tiny_backbone, tiny_config

from mmcrrs.apis import load_config, run_test

pytestmark = pytest.mark.skipif(torch.cuda.device_count() == 1, reason='needs no GPU, or two')

PLUGIN = """
import json
from mmdet.registry import HOOKS, TRANSFORMS
from mmengine.dist import get_rank
from mmengine.hooks import Hook
from mmcrrs.datasets.transforms.outlines import select_outlines

@TRANSFORMS.register_module()
class NothingOnRankOne:
    def __call__(self, results):
        if get_rank() == 1:
            select_outlines(results, slice(0))
        return results

@HOOKS.register_module()
class Report(Hook):
    def after_train(self, runner):
        head = runner.model.module.bbox_head
        images = len(runner.train_dataloader.dataset)
        report = [head.term_weights, head.last_terms[1][0].item(), images]
        with open(f'{runner.work_dir}/rank{get_rank()}.json', 'w') as file:
            json.dump(report, file)
"""


def launch(script, *arguments, path=''):
    with socket.socket() as free:
        free.bind(('127.0.0.1', 0))
        port = free.getsockname()[1]
    environment = dict(
        os.environ, PORT=str(port), PYTHON=sys.executable, PYTHONPATH=f'{ROOT}:{path}'
    )
    command = [ROOT / 'tools' / script, *map(str, arguments)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def test_one_rank_without_objects_ends_with_the_same_dwa_weights(scenes, tmp_path):
    (tmp_path / 'plugin.py').write_text(PLUGIN)
    names = ('ConcentricRectLoss', 'ConcentricCircleLoss', 'PolyIoULoss', 'PolarIoULoss')
    options = {'model.bbox_head.loss_reg': [dict(type=name) for name in names]}
    cfg = tiny_config(scenes, tmp_path, 'yolox_s_crrs.py', options, max_epochs=2)
    cfg.train_dataloader.dataset.pipeline.insert(2, dict(type='NothingOnRankOne'))
    cfg.default_hooks.report = dict(type='Report')
    cfg.custom_imports.imports.append('plugin')
    cfg.dump(str(tmp_path / 'two.py'))
    launch('dist_train.sh', tmp_path / 'two.py', 2, path=tmp_path)
    first, second = (json.loads((tmp_path / f'rank{rank}.json').read_text()) for rank in (0, 1))
    assert first[0] == second[0]
    assert len(first[0]) == 50
    assert len(set(first[0].values())) > 1
    assert first[1] > second[1] == 0
    assert first[2] == second[2] == 11
    assert 'polygon/mAP' in json.loads((tmp_path / 'metrics.json').read_text())


@pytest.mark.modern
def test_five_images_score_the_same_on_one_rank_and_on_two(trained, scenes, tmp_path):
    """The truth is made of some of the model's own detections, so that the AP is far from 0."""
    root = shutil.copytree(scenes, tmp_path / 'data')
    names = sorted(path.name for path in (root / 'rgb_images').iterdir())[:5]
    (root / 'five.txt').write_text('\n'.join(names))
    options = {'test_dataloader.dataset.ann_file': 'five.txt', 'model.test_cfg.score_thr': 0}
    options |= {'model.test_cfg.max_per_img': 100, 'score_trained': True}
    cfg = load_config(trained[0], options, work_dir=tmp_path, data_root=root)
    cfg.dump(str(tmp_path / 'five.py'))
    run_test(cfg, trained[1], out=str(tmp_path / 'found.pkl'))
    tags = [
        'person',
        'bicycle',
        'car',
        'motorcycle',
        'bus',
        'train/tram',
        'truck',
        'traffic_light_red',
    ]
    for index, result in enumerate(mmengine.load(tmp_path / 'found.pkl')):
        pred = result['pred_instances']
        pairs = list(zip(pred['labels'].tolist(), pred['polygons'].tolist(), strict=True))
        pieces = [
            dict(tags=[tags[label]], segmentation=ring) for label, ring in pairs[:: index + 2]
        ]
        path = root / 'instance_annotations' / names[index].replace('png', 'json')
        path.write_text(json.dumps({'': dict(annotation=pieces)}))

    run_test(load_config(tmp_path / 'five.py'), trained[1])
    one = json.loads((tmp_path / 'test_metrics.json').read_text())
    flags = '--work-dir', tmp_path / 'two', '--show-dir', tmp_path / 'pictures'
    output = launch('dist_test.sh', tmp_path / 'five.py', trained[1], 2, *flags)
    assert sorted(path.name for path in (tmp_path / 'pictures').iterdir()) == names
    assert 'outlines of 5 images' in output
    assert 0.05 < one['polygon/mAP'] < 0.95
    assert json.loads((tmp_path / 'two/test_metrics.json').read_text()) == pytest.approx(
        one, abs=1e-3
    )


@pytest.mark.modern
def test_the_dinov2_recipe_trains_in_two_processes_and_holds_frozen_weights_once(scenes, tmp_path):
    options = {'custom_hooks': [dict(type='EMAHook')], 'train_dataloader.batch_size': 2}
    cfg = dino_config(scenes, tmp_path, tiny_backbone(tmp_path / 'backbone'), options, 2)
    cfg.dump(str(tmp_path / 'two.py'))
    assert 'in 2 process(es)' in launch('dist_train.sh', tmp_path / 'two.py', 2)
    saved = torch.load(tmp_path / 'epoch_2.pth', weights_only=True)
    assert saved['state_dict']['bbox_head.refiner.move.weight'].ne(0).all()
    for name, shared in (
        ('backbone.model.layernorm.weight', True),
        ('neck.reduce.conv.weight', False),
    ):
        first, second = saved['state_dict'][name], saved['ema_state_dict'][f'module.{name}']
        assert (first.data_ptr() == second.data_ptr()) == shared
