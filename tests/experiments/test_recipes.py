import pytest
from support import CONFIGS

from mmcrrs.config.walking import changed_keys
from mmcrrs.experiments.recipes import Recipe


def changes(name, base):
    return sorted(changed_keys(Recipe().settings(base), Recipe(base).settings(name)))


@pytest.mark.parametrize('base', ['demo.py', 'resnet18_crrs_cpu.py', 'yolox_s_crrs_mosaic.py'])
def test_an_ablation_changes_only_its_own_settings_of_a_base(base):
    assert changes('circles.py', base) == ['default_hooks.dwa.ratio', 'model.bbox_head.loss_reg']
    assert changes('box_yolox.py', base) == [
        'default_hooks.dwa',
        'model.bbox_head.loss_reg',
        'model.bbox_head.num_rays',
        'model.bbox_head.type',
        'model.train_cfg.assigner.type',
    ]


@pytest.mark.parametrize('name', ['dwa_t1.py', 'dwa_t50.py', 'rects_poly_iou.py'])
def test_a_dwa_row_keeps_its_bases_update_interval(name):
    hook = Recipe('demo_hard.py').settings(name)['default_hooks']['dwa']
    assert hook == dict(
        Recipe().settings(name)['default_hooks']['dwa'], by_epoch=False, interval=26
    )


def test_the_box_baseline_is_stock_on_the_plus_recipe_too():
    plain, plus = (
        Recipe(f'resnet18_crrs{n}_cpu.py').settings('box_yolox.py') for n in ('', '_plus')
    )
    assert plus['model'] == plain['model']


def test_the_papers_config_as_a_base_or_as_a_row_changes_nothing():
    assert Recipe('yolox_s_crrs.py').settings('box_yolox.py') == Recipe().settings('box_yolox.py')
    assert changes('yolox_s_crrs.py', 'demo.py') == []


def test_a_config_with_another_ancestor_runs_as_it_is(capsys):
    recipe, name = Recipe('demo.py'), 'resnet18_crrs_cpu.py'
    assert recipe.settings(name) == Recipe().settings(name)
    recipe.announce(name)
    assert 'without --base' in capsys.readouterr().out


def test_a_row_is_what_it_says_even_where_it_equals_the_paper(tmp_path):
    base = tmp_path / 'mine.py'
    base.write_text(
        f'_base_ = {str(CONFIGS / "demo.py")!r}\nmax_epochs = 3\ndefault_hooks = dict(dwa=None)\n'
        "model = dict(bbox_head=dict(loss_reg=[dict(type='PolyIoULoss')]))"
    )
    settings = Recipe(base).settings('rects_poly_iou.py')
    assert settings['default_hooks']['dwa'] == dict(
        type='DWAHook', temperature=20, ratio='previous'
    )
    assert len(settings['model']['bbox_head']['loss_reg']) == 2
    assert settings['train_cfg']['max_epochs'] == 3
    assert not Recipe(base).settings('focal.py')['default_hooks'].get('dwa')


def test_a_users_config_moves_from_any_folder_and_may_build_on_an_ablation(tmp_path):
    mine = tmp_path / 'mine.py'
    text = '_base_ = {!r}\r\ndefault_hooks = dict(dwa=dict(temperature=5))\r\n'
    mine.write_text(text.format(str(CONFIGS / 'ablations' / 'rays_12.py')), encoding='utf-8')
    assert changes(mine, 'demo.py') == [
        'default_hooks.dwa.temperature',
        'model.bbox_head.loss_reg',
        'model.bbox_head.num_rays',
    ]
    assert changes(mine, mine) == []


def test_the_shared_options_come_last(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    recipe = Recipe(None, {'default_hooks.dwa.temperature': 7}, 'here', 5, amp=True)
    settings = recipe.settings('dwa_t1.py')
    assert settings['default_hooks']['dwa']['temperature'] == 7
    assert settings['val_dataloader']['dataset']['data_root'] == str(tmp_path / 'here')
    assert settings['train_cfg']['max_epochs'] == 5
    assert settings['optim_wrapper']['type'] == 'AutoAmpOptimWrapper'


def test_slices_take_the_place_of_the_validation_set(scenes):
    settings = Recipe(data_root=scenes, slices=(3, 2)).settings('demo.py')
    train, held = (settings[key]['dataset'] for key in ('train_dataloader', 'val_dataloader'))
    assert train['split'] == held['split'] == 'train'
    assert (len(train['indices']), len(held['indices'])) == (3, 2)
    assert not set(train['indices']) & set(held['indices'])


def test_the_plus_recipe_is_one_on_every_base_and_is_not_added_twice():
    moved = Recipe('resnet18_crrs_cpu.py', max_epochs=18).settings('yolox_s_crrs_plus.py')
    shipped = Recipe().settings('resnet18_crrs_plus_cpu.py')
    assert list(changed_keys(moved, shipped)) == ['default_hooks.checkpoint.interval']
    assert changes('yolox_s_crrs_plus.py', 'resnet18_crrs_plus_cpu.py') == []
