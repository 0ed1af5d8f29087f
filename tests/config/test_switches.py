import pytest
from support import CONFIGS

from mmcrrs.apis import load_config
from mmcrrs.config.walking import data_settings
from mmcrrs.errors import InputError


def child(tmp_path, text, base='yolox_s_crrs_mosaic.py'):
    (tmp_path / 'child.py').write_text(f'_base_ = {str(CONFIGS / base)!r}\n{text}\n')
    return tmp_path / 'child.py'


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
