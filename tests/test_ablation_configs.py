import math
import re
from collections import Counter

import pytest
import torch
from answers import give_answers
from mmdet.registry import MODELS
from support import CONFIGS, tiny_config, write_coco

from mmcrrs import PolygonInferencer
from mmcrrs.apis import load_config, run_training
from mmcrrs.experiments.dwa_plots import read_history
from mmcrrs.experiments.recipes import TABLES
from mmcrrs.models.losses.regression import RegressionLosses

NAMES = sorted(path.stem for path in (CONFIGS / 'ablations').glob('*.py'))


def test_mim_can_find_every_config_by_its_name():
    counts = Counter(path.name for path in CONFIGS.rglob('*.py'))
    assert [name for name, count in counts.items() if count > 1] == []


def test_the_tables_and_the_readme_hold_every_ablation():
    assert sorted({name for rows in TABLES.values() for name in rows}) == NAMES
    text = (CONFIGS / 'ablations' / 'README.md').read_text(encoding='utf-8')
    listed = re.findall(r'^\| (\w+) \| `(\w+)\.py` \|.*\| ?([\d.]*) \|$', text, re.MULTILINE)
    assert [(table, name, float(paper) if paper else None) for table, name, paper in listed] == [
        (table, name, paper) for table, rows in TABLES.items() for name, paper in rows.items()
    ]


def test_ablations_differ_but_weigh_the_same_and_use_their_tables_ratio():
    ratios = {'1': 'previous', '2': 'previous', '3': 'mean'}
    seen = set()
    for name in NAMES:
        cfg = load_config(CONFIGS / 'ablations' / f'{name}.py')
        seen.add(repr((cfg.model, cfg.default_hooks.dwa)))
        for table in ratios:
            assert name not in TABLES[table] or cfg.default_hooks.dwa.ratio == ratios[table]
        if name != 'box_yolox':
            head = cfg.model.bbox_head
            losses = RegressionLosses(head.loss_reg, head.num_rays).losses
            star = torch.ones(1, 2 + head.num_rays)
            total = sum(loss.loss_weight * loss.terms(star, star).shape[1] for loss in losses)
            assert total == pytest.approx(23), name
    assert len(seen) == len(NAMES)


def test_the_box_baseline_is_stock_yolox():
    head = MODELS.build(load_config('box_yolox.py').model).bbox_head
    assert type(head).__module__.startswith('mmdet.')
    assert type(head.assigner).__name__ == 'SimOTAAssigner'
    assert (head.num_classes, head.loss_bbox.loss_weight) == (8, 5)


@pytest.mark.modern
@pytest.mark.parametrize('name', NAMES)
def test_every_ablation_trains_and_validates(name, scenes, tmp_path, monkeypatch):
    # With no threshold, even an untrained model sends detections through NMS.
    options = {
        'model.test_cfg.score_thr': 0.0,
        'default_hooks.checkpoint.save_best': None,
        'train_dataloader.dataset.indices': 8,
    }
    cfg = tiny_config(scenes, tmp_path, f'ablations/{name}.py', options)
    counts, score = give_answers(monkeypatch), run_training(cfg)['polygon/mAP']
    # An object's exact box is still no exact outline.
    assert 0.1 < score < 0.9 if name == 'box_yolox' else score == pytest.approx(1)
    assert min(counts) > 0

    saved = torch.load(tmp_path / 'epoch_1.pth', weights_only=True)
    bias = saved['state_dict']['bbox_head.multi_level_conv_reg.0.bias']
    assert len(bias) == {'box_yolox': 4, 'rays_12': 14, 'rays_36': 38}.get(name, 26)
    momenta = [state['momentum_buffer'] for state in saved['optimizer']['state'].values()]
    assert any(m.shape == bias.shape and m.ne(0).all() for m in momenta), 'an output is untrained'

    history = read_history(tmp_path)
    assert bool(history) == (name not in ('no_dwa', 'box_yolox'))
    assert all(0 < value < math.inf for record in history.values() for value in record.values())


def test_the_plus_recipe_trains_its_refiner_and_predicts_from_its_checkpoint(
    scenes, tmp_path, monkeypatch
):
    cfg = tiny_config(scenes, tmp_path, 'yolox_s_crrs_plus.py', {'model.test_cfg.score_thr': 0.0})
    counts = give_answers(monkeypatch)
    assert run_training(cfg)['polygon/mAP'] == pytest.approx(1)
    assert min(counts) > 0
    assert read_history(tmp_path)[1]['dwa/loss/refined_1'] > 0
    saved = torch.load(tmp_path / 'epoch_1.pth', weights_only=True)
    assert saved['state_dict']['bbox_head.refiner.correct.weight'].ne(0).all()
    (found,) = PolygonInferencer(tmp_path / 'epoch_1.pth', 'cpu')(
        next(scenes.glob('rgb_images/*'))
    )['predictions']
    assert len(found['polygons'][0]) == 36


@pytest.mark.modern
def test_the_mask_peer_trains_and_its_masks_are_scored(tmp_path, monkeypatch):
    shape = dict(segmentation=[[10, 10, 80, 15, 40, 70]], bbox=[10, 10, 70, 60], area=2025)
    data = write_coco(tmp_path, [shape], categories=[dict(id=1, name='person')])
    options = {
        f'{loader}_dataloader.dataset.{k}': v
        for loader in ('train', 'val')
        for k, v in data.items()
    }
    options |= {
        'model.backbone.init_cfg': None,
        'score_trained': True,
        'model.test_cfg.score_thr': 0.0,
        'model.test_cfg.max_per_img': 3,
    }
    cfg = load_config('resnet18_rtmdet_ins_cpu.py', options, work_dir=tmp_path, max_epochs=6)
    assert cfg.default_hooks.mosaic_off.switch_epoch == 5
    cfg.default_hooks.checkpoint = None
    counts = give_answers(monkeypatch)
    assert run_training(cfg)['polygon/mAP'] >= 0.9  # Whole pixels miss the outline by a little.
    assert set(counts) == {3}
