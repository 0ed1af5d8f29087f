"""Mixed precision: which type is chosen, and what an overflow in float16 costs."""

import json
import math
from contextlib import contextmanager

import pytest
import torch
from mmdet.registry import OPTIM_WRAPPERS
from mmengine.hooks import Hook
from mmengine.optim import OptimWrapper
from support import tiny_config

from mmcrrs.compat import amp, load_checkpoint, overflow
from mmcrrs.engine.running import build_runner

NO_VALIDATION = dict(val_cfg=None, val_dataloader=None, val_evaluator=None)


@OPTIM_WRAPPERS.register_module(force=True)
class CpuFloat16(OptimWrapper):
    @contextmanager
    def optim_context(self, model):
        with super().optim_context(model), torch.autocast('cpu', torch.float16):
            yield


class Overflows(Hook):
    """Multiplies the first layer's output by `factor` at some iterations, counted from 0."""

    def __init__(self, iterations, factor=math.inf):
        self.iterations, self.factor, self.states, self.losses = iterations, factor, [], []

    def before_train(self, runner):
        layer = next(m for m in runner.model.modules() if isinstance(m, torch.nn.Conv2d))
        layer.register_forward_hook(
            lambda _, __, out: out * self.factor if runner.iter in self.iterations else out
        )

    def after_train_iter(self, runner, batch_idx, data_batch=None, outputs=None):
        self.states.append({k: v.clone() for k, v in runner.model.state_dict().items()})
        self.losses.append({name: value.item() for name, value in outputs.items()})

    def changed(self, iteration, suffix=''):
        before, after = self.states[iteration - 1 : iteration + 1]
        return any(not torch.equal(before[k], after[k]) for k in before if k.endswith(suffix))


def train(scenes, work_dir, hook, options=(), name='demo.py', max_epochs=1):
    options = NO_VALIDATION | {'train_dataloader.batch_size': 2} | dict(options)
    runner = build_runner(tiny_config(scenes, work_dir, name, options, max_epochs))
    runner.register_hook(hook)
    runner.train()
    return runner


@pytest.fixture
def as_if_float16(monkeypatch):
    """torch 2.1 has no float16 on a CPU."""
    monkeypatch.setattr(overflow, 'computes_in_float16', lambda *_: True)


@pytest.mark.modern
def test_an_overflow_in_float16_drops_one_step_and_leaves_no_trace(scenes, tmp_path):
    hook = Overflows({2}, factor=1e4)  # Finite in float32.
    runner = train(scenes, tmp_path, hook, {'optim_wrapper.type': 'CpuFloat16'})
    assert [hook.changed(i) for i in (1, 2, 3)] == [True, False, True]
    checkpoint = load_checkpoint(tmp_path / 'epoch_1.pth')
    for part in ('state_dict', 'ema_state_dict'):
        assert all(tensor.isfinite().all() for tensor in checkpoint[part].values())
    kept = [losses['loss_obj'] for losses in hook.losses if losses]
    assert len(kept) == runner.max_iters - 1
    assert runner.message_hub.get_scalar('train/loss_obj').data[0].tolist() == pytest.approx(kept)
    (path,) = tmp_path.rglob('dwa.json')
    assert json.loads(path.read_text())['dwa/loss/obj'] == pytest.approx(sum(kept) / len(kept))
    (log,) = tmp_path.rglob('*.log')
    assert 'float16 overflowed at iteration 3' in log.read_text()


def test_in_float32_the_first_overflow_stops_the_run(scenes, tmp_path):
    with pytest.raises(FloatingPointError, match='NaN or infinity at iteration 2'):
        train(scenes, tmp_path, Overflows({1}))


@pytest.mark.usefixtures('as_if_float16')
def test_repeats_stop_the_run(scenes, tmp_path):
    options = {'default_hooks.dwa.by_epoch': False, 'train_dataloader.batch_size': 1}
    with pytest.raises(FloatingPointError, match=r'NaN .* 10 of the 11 steps up to iteration 11'):
        train(scenes, tmp_path, Overflows({0, *range(2, 99)}), options, max_epochs=2)


@pytest.mark.usefixtures('as_if_float16')
def test_accumulation_keeps_its_rhythm(scenes, tmp_path):
    hook = Overflows({1})
    train(scenes, tmp_path, hook, {'optim_wrapper.accumulative_counts': 2})
    assert [hook.changed(i, 'weight') for i in (1, 2, 3)] == [False, False, True]


@pytest.mark.usefixtures('as_if_float16')
def test_a_box_detector_is_guarded_too(scenes, tmp_path):
    hook = Overflows({1})
    train(scenes, tmp_path, hook, name='ablations/box_yolox.py')
    assert [hook.changed(i) for i in (1, 2)] == [False, True]


@pytest.mark.parametrize(
    ('capability', 'dtype', 'scaled'),
    [((8, 0), None, False), ((7, 5), None, True), ((9, 0), 'float16', True)],
)
def test_a_gpu_with_native_bfloat16_uses_it(capability, dtype, scaled, monkeypatch):
    monkeypatch.setattr(amp, 'get_device', lambda: 'cuda')
    monkeypatch.setattr(torch.cuda, 'get_device_capability', lambda: capability)
    monkeypatch.setattr(amp, 'AmpOptimWrapper', dict)
    optimizer = torch.optim.SGD(torch.nn.Linear(1, 1).parameters(), lr=1)
    wrapper = amp.auto_amp_optim_wrapper(optimizer=optimizer, dtype=dtype)
    if scaled:
        assert wrapper == dict(optimizer=optimizer, dtype=dtype, loss_scale='dynamic')
    else:
        assert isinstance(wrapper, amp.Bfloat16OptimWrapper)
