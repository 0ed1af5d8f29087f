import ast
import subprocess
import sys
from pathlib import Path

import mmdet
import pytest
from mmengine import Config
from support import CONFIGS

from mmcrrs.apis import load_config
from mmcrrs.config.pipelines import get_img_scale
from mmcrrs.config.switches import apply_switches
from mmcrrs.config.walking import data_settings, nested_dicts
from mmcrrs.errors import InputError

YOLOX_TINY = Path(mmdet.__path__[0], '.mim/configs/yolox/yolox_tiny_8xb8-300e_coco.py')


def child(tmp_path, text, base='yolox_s_crrs_mosaic.py', name='child.py'):
    bases = [str(CONFIGS / path) for path in (base if isinstance(base, list) else [base])]
    (tmp_path / name).write_text(f'_base_ = {bases!r}\n{text}\n')
    return tmp_path / name


def steps(cfg):
    return [
        n['type']
        for n in nested_dicts(cfg.train_dataloader.dataset)
        if 'pipeline' not in n and 'type' in n
    ]


def values(cfg, key):
    return {node[key] for node in data_settings(cfg) if key in node}


def test_the_papers_config_is_the_papers():
    cfg = load_config(CONFIGS / 'yolox_s_crrs.py')
    head = cfg.model.bbox_head
    assert (cfg.model.backbone.deepen_factor, cfg.model.backbone.widen_factor) == (0.33, 0.5)
    assert (head.num_rays, head.num_classes, cfg.train_cfg.max_epochs) == (24, 8, 500)
    assert [loss.type for loss in head.loss_reg] == ['ConcentricRectLoss', 'PolyIoULoss']
    assert cfg.default_hooks.dwa == dict(type='DWAHook', temperature=20, ratio='mean')
    assert 2 * cfg.train_dataloader.batch_size == cfg.auto_scale_lr.base_batch_size == 32
    assert 'Mosaic' not in values(cfg, 'type')


def test_a_child_config_changes_root_size_and_length_with_one_line_each(tmp_path):
    cfg = load_config(
        child(tmp_path, "data_root = 'mine'\nimg_scale = (320, 256)\nmax_epochs = 100")
    )
    assert values(cfg, 'data_root') == {'mine'}
    assert values(cfg, 'scale') == values(cfg, 'size') == values(cfg, 'img_scale') == {(320, 256)}
    assert values(cfg, 'border') == {(-160, -128)}
    assert [(stage.begin, stage.end) for stage in cfg.param_scheduler] == [(0, 1), (1, 97)]
    assert cfg.train_cfg.val_interval == cfg.default_hooks.checkpoint.interval == 2
    assert cfg.default_hooks.mosaic_off.num_last_epochs == 3


def test_the_command_line_wins_over_the_config(tmp_path):
    path = child(tmp_path, "data_root = 'mine'\nmax_epochs = 100")
    cfg = load_config(path, data_root='theirs', max_epochs=50)
    assert values(cfg, 'data_root') == {'theirs'}
    assert (cfg.train_cfg.max_epochs, cfg.param_scheduler[0].end) == (50, 0.5)


def test_a_config_in_the_stock_style_keeps_its_own_paths(tmp_path):
    text = "data_root = 'a'\ntrain_dataloader = dict(dataset=dict(data_root=data_root))\n"
    text += "val_dataloader = test_dataloader = dict(dataset=dict(data_root='b'))"
    assert values(load_config(child(tmp_path, text, 'yolox_s_crrs.py')), 'data_root') == {'a', 'b'}


@pytest.mark.parametrize(
    ('text', 'message'),
    [
        ('max_epochs = 0', 'at least 1'),
        ('img_scale = 640', 'width, height'),
        ('model = (', 'child.py'),
        ('pipeline_steps = dict(Resise=dict(scale=(9, 9)))', 'Resise, which is in no pipeline'),
        (
            'pipeline_steps = dict(Resize=None)',
            'needs a training pipeline with Resize',
        ),
        ("data_source = dict(classes='car')", 'list of names'),
    ],
)
def test_a_bad_config_is_a_clear_error(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load_config(child(tmp_path, text))


@pytest.mark.parametrize('epochs', [1, 2, 5, 16])
def test_a_short_run_keeps_a_last_stage_without_mosaic(epochs):
    for name in ('yolox_s_crrs_plus.py', 'resnet18_crrs_plus_cpu.py', 'yolox_s_crrs_mosaic.py'):
        hook = load_config(name, max_epochs=epochs).default_hooks.mosaic_off
        assert 1 <= hook.num_last_epochs <= max(1, epochs / 4)
    peer = load_config('resnet18_rtmdet_ins_cpu.py', max_epochs=epochs)
    assert peer.default_hooks.mosaic_off.switch_epoch < epochs


@pytest.mark.parametrize('path', sorted(CONFIGS.rglob('*.py')), ids=lambda path: path.stem)
def test_a_shipped_config_is_plain_data(path):
    tree = ast.parse(path.read_text(encoding='utf-8'))
    assert all(isinstance(statement, ast.Assign) for statement in tree.body)
    assert {ast.unparse(n.func) for n in ast.walk(tree) if isinstance(n, ast.Call)} <= {'dict'}


@pytest.mark.parametrize('model', ['yolox_s', 'resnet18'])
@pytest.mark.parametrize(('data', 'classes'), [('synthetic', 8), ('coco_people', 1)])
@pytest.mark.parametrize(('schedule', 'last'), [('sgd_500e', 15), ('adamw_18e', 3)])
def test_networks_datasets_schedules_and_recipes_combine(
    tmp_path, model, data, classes, schedule, last
):
    parts = f'models/{model}', f'datasets/{data}', f'schedules/{schedule}', 'runtime'
    bases = [f'_base_/{part}.py' for part in ('recipes/plus', *parts, 'recipes/cpu')]
    cfg = load_config(child(tmp_path, '', bases))
    assert (cfg.model.bbox_head.num_classes, cfg.model.bbox_head.num_rays) == (classes, 36)
    assert values(cfg, 'img_scale') == values(cfg, 'scale') == {get_img_scale(cfg)}
    assert cfg.default_hooks.mosaic_off.num_last_epochs == last
    assert cfg.train_dataloader.dataset.dataset.data_root == cfg.val_dataloader.dataset.data_root
    assert ('custom_keys' in cfg.optim_wrapper.paramwise_cfg) == (model == 'resnet18')


def test_mosaic_keeps_every_step_and_can_be_taken_off(tmp_path):
    text = "pipeline_steps = dict(MyOwn=dict(after='RandomFlip', strength=2))"
    plain = child(tmp_path, text, 'coco/resnet18_crrs_fisheye_cpu.py', 'plain.py')
    mixed = child(tmp_path, 'mosaic = True', plain, 'mixed.py')
    before, after = steps(load_config(plain)), steps(load_config(mixed))
    assert sorted(after) == sorted([*before, 'Mosaic'])
    assert after.index('RandomFisheye') < after.index('Mosaic') < after.index('MyOwn')
    again = load_config(mixed, {'mosaic': False})
    assert sorted(steps(again)) == sorted(before)
    assert not values(again, 'border') and 'mosaic_off' not in again.default_hooks


def test_a_child_wins_over_every_switch_of_its_parent(tmp_path):
    text = "max_epochs = 30\nimg_scale = (320, 320)\ndata_root = 'old'\nmosaic = False"
    parent = child(tmp_path, text, 'yolox_s_crrs.py', 'parent.py')
    text = """
train_cfg = dict(max_epochs=100, val_interval=_base_.max_epochs)
_resize = dict(type='Resize', scale=(99, 99))
test_dataloader = dict(dataset=dict(data_root='new', pipeline=[_resize]))
"""
    cfg = load_config(child(tmp_path, text, parent))
    apply_switches(cfg)  # As the runner does.
    assert (cfg.train_cfg.max_epochs, cfg.train_cfg.val_interval) == (100, 30)
    assert get_img_scale(cfg) == (99, 99)
    assert (320, 320) in values(dict(val_dataloader=cfg.val_dataloader), 'scale')
    assert (cfg.test_dataloader.dataset.data_root, cfg.val_dataloader.dataset.data_root) == (
        'new',
        'old',
    )
    assert load_config(parent, {'train_cfg.max_epochs': 7}).train_cfg.max_epochs == 7


def test_a_files_own_intervals_are_not_rescaled(tmp_path):
    cfg = load_config(child(tmp_path, 'max_epochs = 100\ntrain_cfg = dict(val_interval=7)'))
    assert (cfg.train_cfg.val_interval, cfg.default_hooks.checkpoint.interval) == (7, 2)


def test_a_switch_in_a_partial_base_or_set_by_a_program_acts(tmp_path):
    (tmp_path / 'size.py').write_text('img_scale = (96, 64)')
    cfg = load_config(child(tmp_path, '', 'demo.py'))
    cfg.max_epochs, cfg.img_scale = 12, (96, 64)
    apply_switches(cfg)
    assert (cfg.param_scheduler[1].end, get_img_scale(cfg)) == (12, (96, 64))
    cfg = load_config(child(tmp_path, '', [tmp_path / 'size.py', 'yolox_s_crrs.py']))
    assert get_img_scale(cfg) == (96, 64)


def test_a_stock_config_is_left_as_it_is(tmp_path):
    cfg = load_config(YOLOX_TINY)
    assert (get_img_scale(cfg), cfg.img_scale) == ((416, 416), (640, 640))
    ours = load_config(child(tmp_path, "custom_imports = dict(imports=['mmcrrs'])", YOLOX_TINY))
    apply_switches(ours)
    assert (
        ours.test_dataloader == cfg.test_dataloader
        and ours.train_dataloader == cfg.train_dataloader
    )


def test_every_reader_sees_the_same_values_even_before_mmcrrs_is_imported(tmp_path):
    path = child(tmp_path, 'img_scale = (320, 256)', 'yolox_s_crrs_plus.py')
    expected = Config.fromfile(path).to_dict()
    assert load_config(path).to_dict() == dict(expected, work_dir=str(Path('work_dirs/child')))
    code = 'import sys, mmengine; print(mmengine.Config.fromfile(sys.argv[1]).to_dict())'
    printed = subprocess.check_output([sys.executable, '-c', code, path], text=True)
    assert ast.literal_eval(printed) == expected
    assert expected['test_dataloader']['dataset']['pipeline'][1]['scale'] == (320, 256)


def test_a_scoped_base_is_told_what_to_write(tmp_path):
    path = tmp_path / 'mine.py'
    path.write_text("_base_ = 'mmcrrs::resnet18_crrs_cpu.py'")
    with pytest.raises(InputError, match=r'mine\.py: .* write _base_ = ') as caught:
        load_config(path)
    path.write_text(str(caught.value).partition(' write ')[2])
    assert load_config(path).model.backbone.depth == 18


@pytest.mark.parametrize(
    ('text', 'roots'),
    [
        ('val_dataloader = dict(dataset=dict(data_root=data_root))', ['day', 'day']),
        ("data_source = dict(val=dict(data_root='night'))", ['day', 'night']),
    ],
)
def test_data_root_replaces_the_inherited_folders_and_no_others(tmp_path, text, roots):
    cfg = load_config(child(tmp_path, f"data_root = 'day'\n{text}", 'yolox_s_crrs.py'))
    assert [cfg[key].dataset.data_root for key in ('train_dataloader', 'val_dataloader')] == roots


def test_a_dataset_of_another_type_inherits_no_arguments_in_a_partial_base(tmp_path):
    text = "data_source = dict(type='CocoPolygonDataset', ann_file='a.json')"
    part = child(tmp_path, text, '_base_/datasets/woodscape.py', 'part.py')
    cfg = load_config(child(tmp_path, '', [part, '_base_/runtime.py']))
    assert set(cfg.val_dataloader.dataset) == {'type', 'ann_file', 'pipeline', 'test_mode'}


def test_mosaic_follows_changes_to_its_steps(tmp_path):
    cfg = load_config(child(tmp_path, 'pipeline_steps = dict(Resize=dict(scale=(1280, 966)))'))
    assert (values(cfg, 'img_scale'), values(cfg, 'border')) == ({(1280, 966)}, {(-640, -483)})
    with pytest.raises(InputError, match='then CenteredAffine'):
        load_config(child(tmp_path, 'pipeline_steps = dict(CenteredAffine=None)'))
    with pytest.raises(InputError, match='CachedMosaic'):
        load_config('resnet18_rtmdet_ins_cpu.py', {'mosaic': False})
    peer = load_config('resnet18_rtmdet_ins_cpu.py', {'pipeline_steps.RandomFlip': None})
    assert 'RandomFlip' not in str(peer.to_dict())


def test_a_mistyped_folder_does_not_find_a_shipped_config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert load_config('configs/demo.py').train_cfg.max_epochs == 6
    with pytest.raises(InputError, match='no such config'):
        load_config('my_confgs/demo.py')
