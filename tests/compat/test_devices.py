"""Macs and GPUs, as far as a CPU can stand in for them."""

from collections import OrderedDict

import pytest
import torch
from mmengine.device import get_device, utils
from support import tiny_config
from torch._subclasses import FakeTensor, FakeTensorMode

from mmcrrs import PolygonInferencer
from mmcrrs.compat.checkpoint_saving import make_portable
from mmcrrs.compat.device import choose_device
from mmcrrs.engine.running import build_runner
from mmcrrs.errors import InputError


@pytest.fixture
def machine(monkeypatch):
    """Call this with the device that MMEngine found, and the one that the user asks for."""

    def start(found, asked=''):
        monkeypatch.setattr(utils, 'DEVICE', found)
        monkeypatch.setenv('MMCRRS_DEVICE', asked)
        choose_device()

    return start


def test_a_mac_trains_tests_and_predicts_on_its_cpu(machine, trained, scenes, tmp_path):
    machine('mps')
    assert next(build_runner(tiny_config(scenes, tmp_path)).model.parameters()).is_cpu
    assert PolygonInferencer(trained[1]).device == torch.device('cpu')


@pytest.mark.parametrize(
    ('found', 'asked', 'used'),
    [('mps', 'mps', 'mps'), ('cuda', '', 'cuda'), ('cuda', 'cpu', 'cpu')],
)
def test_a_device_can_be_asked_for(found, asked, used, machine):
    machine(found, asked)
    assert get_device() == used


@pytest.mark.parametrize(
    ('asked', 'message'), [('gpu', 'cannot be used'), ('cuda:1', 'CUDA_VISIBLE_DEVICES')]
)
def test_a_device_that_cannot_be_used_is_named(asked, message, machine, scenes, tmp_path):
    machine('cpu', asked)
    with pytest.raises(InputError, match=f'MMCRRS_DEVICE={asked}: .*{message}'):
        build_runner(tiny_config(scenes, tmp_path))


@pytest.mark.modern  # torch 2.1 cannot fake a GPU.
def test_a_checkpoint_from_a_gpu_holds_only_cpu_tensors():
    meta = torch.empty(2, device='meta')
    with FakeTensorMode() as mode:
        on_gpu = FakeTensor(mode, meta, torch.device('cuda', 0))
        state = OrderedDict(weight=on_gpu)
        state._metadata = {'': dict(version=2)}
        checkpoint = dict(
            state_dict=state,
            ema_state_dict=OrderedDict(steps=on_gpu),
            optimizer=dict(state={0: dict(exp_avg=[on_gpu])}),
            message_hub=dict(runtime_info={}, resumed_keys={}),
        )
        make_portable(checkpoint)
    assert checkpoint['state_dict']['weight'].device.type == 'cpu'
    assert checkpoint['state_dict']._metadata == {'': dict(version=2)}
    assert checkpoint['ema_state_dict']['steps'].device.type == 'cpu'
    assert checkpoint['optimizer']['state'][0]['exp_avg'][0].device.type == 'cpu'
    assert state['weight'] is on_gpu
