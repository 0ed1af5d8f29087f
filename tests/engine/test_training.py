"""Whole runs of a tiny model, in this process."""

import json
import math
import shutil

import cv2
import pytest
import torch
from answers import give_answers
from mmdet.registry import HOOKS
from mmengine.hooks import Hook
from mmengine.runner import runner as stock_runner
from support import CONFIGS, tiny_config, tool

from mmcrrs.apis import load_config, run_test, run_training
from mmcrrs.compat import amp, load_checkpoint
from mmcrrs.data_tools.synthetic import write_dataset
from mmcrrs.engine.running import build_runner
from mmcrrs.errors import InputError

SKIP_VALIDATION = dict(val_cfg=None, val_dataloader=None, val_evaluator=None)


class Killed(BaseException):
    pass


@HOOKS.register_module(force=True)
class Spy(Hook):
    """Calls `Spy.before_iter` and `Spy.after_iter`, which a test sets, around each iteration."""

    before_iter = after_iter = staticmethod(lambda *args: None)

    def before_train_iter(self, runner, batch_idx, data_batch=None):
        self.before_iter(runner, data_batch)

    def after_train_iter(self, runner, batch_idx, data_batch=None, outputs=None):
        self.after_iter(runner, outputs)


@pytest.fixture
def spy(monkeypatch):
    """Sets a `Spy` callback, and returns the config options that add the hook."""

    def install(**callbacks):
        for name, callback in callbacks.items():
            monkeypatch.setattr(Spy, name, staticmethod(callback))
        return {'default_hooks.spy': dict(type='Spy')}

    return install


def hook(runner, name):
    return next(hook for hook in runner.hooks if type(hook).__name__ == name)


def read_logs(work_dir):
    return ''.join(path.read_text() for path in sorted(work_dir.glob('*/*.log')))


def test_the_papers_config_trains_and_validates_at_full_size(tmp_path, monkeypatch):
    """Changed only in data root, batch size and length."""
    write_dataset(tmp_path / 'data', images=3, workers=1)
    arguments = [
        '--data-root',
        str(tmp_path / 'data'),
        '--work-dir',
        str(tmp_path),
        '--max-epochs',
        '1',
    ]
    options = ['--cfg-options', 'train_dataloader.batch_size=1']
    give_answers(monkeypatch)
    tool('train').main([str(CONFIGS / 'yolox_s_crrs.py'), *arguments, *options])
    assert json.loads((tmp_path / 'metrics.json').read_text())['polygon/mAP'] == pytest.approx(1)
    assert 'DWA weights: rect_0=1.0000' in read_logs(tmp_path)


def test_a_checkpoint_holds_plain_data_and_the_class_names(trained):
    for path in trained[1].parent.glob('*.pth'):
        meta = torch.load(path, weights_only=True)['meta']
        assert meta['dataset_meta']['classes'][-1] == 'traffic light'
        assert meta['mmcrrs']['model']['bbox_head']['num_rays'] == 24
    assert len(list(trained[1].parent.glob('*.pth'))) == 2  # The last and the best.


def test_testing_repeats_the_last_validation_and_draws_each_image(trained, tmp_path):
    config, checkpoint = trained
    arguments = [
        '--work-dir',
        str(tmp_path),
        '--show-dir',
        str(tmp_path / 'shown'),
        '--out',
        str(tmp_path / 'a.pkl'),
    ]
    tool('test').main([str(config), str(checkpoint.parent), *arguments])
    tested = json.loads((tmp_path / 'test_metrics.json').read_text())
    validated = json.loads((checkpoint.parent / 'metrics.json').read_text())
    assert {key: tested[key] for key in validated} == validated
    assert 'as_boxes/mAP' in tested
    assert [cv2.imread(str(path)).shape for path in (tmp_path / 'shown').iterdir()] == [
        (121, 160, 3)
    ] * 2


def test_validating_without_training_saves_nothing(trained, tmp_path):
    cfg = load_config(trained[0], {'load_from': str(trained[1])}, work_dir=tmp_path)
    assert 'polygon/mAP' in build_runner(cfg).val()
    assert list(tmp_path.glob('*.pth')) == []


def test_testing_refuses_a_checkpoint_of_another_model(trained, tmp_path):
    config, checkpoint = trained
    with pytest.raises(InputError, match=r'epoch_2\.pth: it does not fit.*conv_reg'):
        run_test(
            load_config(config, {'model.bbox_head.num_rays': 12}, work_dir=tmp_path), checkpoint
        )
    classes = load_checkpoint(checkpoint)['meta']['dataset_meta']['classes'][::-1]
    with pytest.raises(InputError, match=r"trained on \['person'"):
        options = {'test_dataloader.dataset.metainfo': dict(classes=classes)}
        run_test(load_config(config, options, work_dir=tmp_path), checkpoint)


def test_a_head_with_the_wrong_number_of_classes_stops_before_training(scenes, tmp_path):
    with pytest.raises(InputError, match='num_classes is 80, but the dataset has 8'):
        run_training(tiny_config(scenes, tmp_path, options={'model.bbox_head.num_classes': 80}))


def test_a_transform_that_cannot_move_outlines_stops_the_run_by_name(scenes, tmp_path):
    cfg = tiny_config(scenes, tmp_path)
    cfg.train_dataloader.dataset.pipeline.insert(
        2, dict(type='RandomErasing', n_patches=1, ratio=0.1)
    )
    with pytest.raises(InputError, match='RandomErasing cannot move outlines'):
        run_training(cfg)


@pytest.mark.parametrize('epochs', [1, 20])
def test_a_rescaled_schedule_keeps_its_shape(scenes, tmp_path, epochs):
    options = {'train_dataloader.batch_size': 1, 'auto_scale_lr.enable': False}
    runner = build_runner(tiny_config(scenes, tmp_path, 'yolox_s_crrs.py', options, epochs))
    optimiser = runner.optim_wrapper = runner.build_optim_wrapper(runner.optim_wrapper)
    stages, rates = runner.build_param_scheduler(runner.param_schedulers), []
    for _ in range(runner.max_iters):
        rates.append(optimiser.get_lr()['lr'][0])
        optimiser.step()
        for stage in stages:
            stage.step()
    assert max(rates) == pytest.approx(0.005)
    assert rates[0] == pytest.approx(0.005 / (1 if epochs == 1 else 4))
    assert rates[len(rates) // 2] == pytest.approx(0.0026, rel=0.2)
    assert rates[-1] == pytest.approx(0.00025, abs=1.1e-4)


def training_state(runner):
    dwa = hook(runner, 'DWAHook').dwa
    tensors = runner.model.state_dict(), hook(runner, 'EMAHook').ema_model.state_dict()
    return (
        [{key: value.clone() for key, value in state.items()} for state in tensors],
        json.dumps(
            [dwa.history, runner.model.bbox_head.term_weights, runner.optim_wrapper.get_lr()]
        ),
    )


def test_killed_during_a_save_then_moved_and_resumed(scenes, tmp_path, monkeypatch, spy):
    states, save = {}, stock_runner.save_checkpoint

    def dying_save(checkpoint, path, **kwargs):
        if 'epoch_3' in path:
            shutil.copytree(tmp_path / 'first', tmp_path / 'moved')
            (tmp_path / 'moved' / path.rsplit('/')[-1]).write_bytes(b'half a file')
            raise Killed
        save(checkpoint, path, **kwargs)

    options = spy(
        before_iter=lambda runner, _: states.update({runner.iter: training_state(runner)})
    )
    options['train_cfg.val_interval'] = 1
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(stock_runner, 'save_checkpoint', dying_save)
        run_training(tiny_config(scenes, tmp_path / 'first', options=options, max_epochs=3))
    original, kept = states[6], sorted(path.name for path in (tmp_path / 'first').glob('*.pth'))
    assert kept[-1] == 'epoch_2.pth'
    assert not any(name.startswith('.') for name in kept)

    states.clear()
    (tmp_path / 'first/epoch_2.pth').write_bytes(b'the resumed run must not read this')
    with pytest.raises(InputError, match='its schedule has 9 iterations and this run has 15'):
        run_training(
            tiny_config(scenes, tmp_path / 'moved', options=options, max_epochs=5), resume=True
        )
    run_training(
        tiny_config(scenes, tmp_path / 'moved', options=options, max_epochs=3), resume=True
    )
    assert list(states) == [6, 7, 8]
    torch.testing.assert_close(states[6][0], original[0], rtol=0, atol=0)
    assert states[6][1] == original[1]
    assert len(set(json.loads(original[1])[1].values())) > 1
    assert sorted(path.name for path in (tmp_path / 'first').glob('*.pth')) == kept


def test_resuming_a_finished_run_reports_its_metrics_again(trained, scenes, tmp_path):
    shutil.copy(trained[1], tmp_path)
    (tmp_path / 'last_checkpoint').touch()  # As after a kill while this file was being written.
    metrics = run_training(tiny_config(scenes, tmp_path, max_epochs=2), resume=True)
    assert (
        metrics['polygon/mAP']
        == json.loads((trained[1].parent / 'metrics.json').read_text())['polygon/mAP']
    )
    assert 'resumed epoch: 2' in read_logs(tmp_path)


def test_mosaic_ends_on_its_epoch_with_persistent_workers_and_after_a_resume(scenes, tmp_path, spy):
    mixed = {}

    def note(runner, batch):
        # A mosaic is cut to the full input size, and a plain image keeps its own proportions.
        mixed.setdefault(runner.epoch, set()).update(s.stars_shape for s in batch['data_samples'])

    options = spy(before_iter=note) | SKIP_VALIDATION
    options |= {'train_dataloader.num_workers': 1, 'default_hooks.checkpoint.max_keep_ckpts': 3}
    cfg = tiny_config(scenes, tmp_path, 'yolox_s_crrs_mosaic.py', options, max_epochs=3)
    cfg.default_hooks.mosaic_off.num_last_epochs = 2
    for loader in cfg.train_dataloader.dataset.pipeline:
        if loader.type == 'Pad':
            cfg.train_dataloader.dataset.pipeline.remove(loader)
    run_training(cfg)
    assert mixed == {0: {(96, 128)}, 1: {(96, 127)}, 2: {(96, 127)}}
    mixed.clear()
    run_training(cfg, resume=str(tmp_path / 'epoch_2.pth'))
    assert mixed == {2: {(96, 127)}}


def test_dwa_by_iteration_takes_up_the_l1_term_of_the_stock_hook(scenes, tmp_path):
    options = SKIP_VALIDATION | {
        'default_hooks.mosaic_off': dict(
            _delete_=True, type='YOLOXModeSwitchHook', num_last_epochs=0
        ),
        'default_hooks.dwa': dict(by_epoch=False, interval=2, ratio='previous', temperature=1),
    }
    run_training(tiny_config(scenes, tmp_path, 'yolox_s_crrs_mosaic.py', options, max_epochs=2))
    (path,) = tmp_path.glob('*/vis_data/dwa.json')
    first, second, third = map(json.loads, path.read_text().splitlines())
    assert [update['step'] for update in (first, second, third)] == [2, 4, 6]
    assert 'dwa/weight/l1' not in first
    assert second['dwa/weight/l1'] == 1
    names = [key.rsplit('/')[-1] for key in third if 'weight' in key]
    ratios = torch.tensor(
        [third[f'dwa/loss/{name}'] / second[f'dwa/loss/{name}'] for name in names]
    )
    assert [third[f'dwa/weight/{name}'] for name in names] == pytest.approx(
        26 * ratios.softmax(0), 1e-5
    )


def test_fine_tuning_from_an_80_class_box_model(trained, scenes, tmp_path, spy):
    from mmdet.registry import MODELS

    cfg = tiny_config(scenes, tmp_path, options=SKIP_VALIDATION)
    boxes = dict(
        type='YOLOXHead', num_classes=80, in_channels=16, feat_channels=16, stacked_convs=1
    )
    source = MODELS.build(dict(cfg.model.to_dict(), bbox_head=boxes, train_cfg=None)).state_dict()
    torch.save(
        dict(state_dict=source, dwa=load_checkpoint(trained[1])['dwa']), tmp_path / 'boxes.pth'
    )
    states = []
    cfg.merge_from_dict(spy(before_iter=lambda runner, _: states.append(training_state(runner))))
    cfg.load_from = str(tmp_path / 'boxes.pth')
    run_training(cfg, resume=True)  # With nothing to resume, `load_from` still holds.
    (weights, _), dwa = states[0]
    shared = [key for key in source if key.startswith(('backbone', 'neck'))]
    assert all(torch.equal(weights[key], source[key]) for key in shared)
    assert json.loads(dwa)[:2] == [{}, {}]
    skipped = read_logs(tmp_path).split('12 tensors are not loaded')[1].splitlines()[0]
    assert 'bbox_head.multi_level_conv_reg.0.weight' in skipped
    assert 'bbox_head.multi_level_conv_cls.2.bias' in skipped


@pytest.mark.parametrize(
    ('iteration', 'message'), [(3, 'output holds NaN .* iteration 5'), (5, 'no checkpoint')]
)
def test_nan_stops_the_run_and_is_never_saved(scenes, tmp_path, spy, iteration, message):
    def poison(runner, _):
        if runner.iter == iteration:
            next(runner.model.parameters()).data.fill_(math.nan)

    with pytest.raises(FloatingPointError, match=message):
        run_training(tiny_config(scenes, tmp_path, options=spy(after_iter=poison), max_epochs=2))
    assert {path.stem[-7:] for path in tmp_path.glob('*.pth')} == {'epoch_1'}
    assert 'NaN' in (tmp_path / 'diverged.txt').read_text()


@pytest.mark.skipif(torch.cuda.is_available(), reason='tests the CPU path')
def test_amp_on_a_cpu_with_every_loss_and_no_predictions(scenes, tmp_path, monkeypatch, spy):
    monkeypatch.setattr(amp, 'cpu_has_bfloat16', lambda: True)
    types, losses = set(), []

    def watch(runner, _):
        layer = runner.model.bbox_head.multi_level_conv_reg[0]
        layer.register_forward_hook(lambda m, _, out: types.add(out.dtype) if m.training else None)

    names = ('ConcentricRectLoss', 'ConcentricCircleLoss', 'PolyIoULoss', 'PolarIoULoss')
    options = spy(before_iter=watch, after_iter=lambda _, outputs: losses.append(outputs))
    options['model.bbox_head.loss_reg'] = [dict(type=name) for name in names]
    options['model.bbox_head.num_rays'] = 12
    options['model.test_cfg.score_thr'] = 2
    assert (
        run_training(tiny_config(scenes, tmp_path, options=options), amp=True)['polygon/mAP'] == 0
    )
    assert types == {torch.bfloat16}
    assert all(value.isfinite() and value > 0 for value in losses[-1].values())
    assert len(losses[-1]) == 7
    assert (tmp_path / 'best_polygon_mAP_epoch_1.pth').exists()


def test_runners_from_the_same_second_keep_their_own_logs(scenes, tmp_path, monkeypatch):
    monkeypatch.setattr('mmengine.runner.runner.time.strftime', lambda *_: '20000101_000000')
    for name in ('first', 'second'):
        build_runner(tiny_config(scenes, tmp_path / name)).logger.info(f'from the {name} run')
    for name, other in (('first', 'second'), ('second', 'first')):
        (log,) = (tmp_path / name).rglob('*.log')
        assert f'from the {name} run' in log.read_text()
        assert f'from the {other} run' not in log.read_text()


@pytest.mark.parametrize(
    ('options', 'cause'),
    [
        ({'model.bbox_head.loss_reg': [dict(type='PolyIoULos')]}, 'PolyIoULos is not in the'),
        ({'train_dataloader.batchsize': 4}, "unexpected keyword argument 'batchsize'"),
    ],
)
def test_a_misspelt_type_or_setting_is_bad_input(options, cause, scenes, tmp_path):
    with pytest.raises(InputError, match=f'demo.py: .*{cause}'):
        run_training(tiny_config(scenes, tmp_path, options=options))


def test_a_custom_import_that_is_not_found_is_bad_input(tmp_path):
    (tmp_path / 'mine.py').write_text("custom_imports = dict(imports=['no_such_loss'])")
    with pytest.raises(InputError, match=r'mine.py: .*no_such_loss.*PYTHONPATH'):
        load_config(tmp_path / 'mine.py')


@pytest.mark.parametrize('epochs', [1, 4, 8, 12, 16, 24])
def test_a_warm_up_of_any_length_reaches_the_full_rate(epochs, scenes, tmp_path):
    runner = build_runner(tiny_config(scenes, tmp_path, max_epochs=epochs))
    runner.optim_wrapper = runner.build_optim_wrapper(runner.optim_wrapper)
    stages, rates = runner.build_param_scheduler(runner.param_schedulers), []
    for _ in range(runner.max_iters):
        rates.append(runner.optim_wrapper.param_groups[0]['lr'])
        runner.optim_wrapper.step()
        for stage in stages:
            stage.step()
    assert max(rates) == pytest.approx(3e-3)


def test_a_resume_in_a_new_folder_keeps_a_best_of_its_own(scenes, tmp_path):
    options = {'default_hooks.checkpoint.max_keep_ckpts': 2, 'train_cfg.val_interval': 1}
    cfg = tiny_config(scenes, tmp_path, options=options, max_epochs=2)
    run_training(cfg)
    earlier = torch.load(tmp_path / 'epoch_1.pth', weights_only=True)
    earlier['message_hub']['runtime_info']['best_score'] = 1.0
    torch.save(earlier, tmp_path / 'epoch_1.pth')
    run_training(cfg, str(tmp_path / 'epoch_1.pth'))
    assert (tmp_path / 'run_2/best_polygon_mAP_epoch_2.pth').exists()
