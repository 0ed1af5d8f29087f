"""Macs and GPUs, as far as a CPU can stand in for them."""

from collections import OrderedDict

import pytest
import torch
from mmengine.device import utils
from support import photo, tiny_config
from torch._subclasses import FakeTensor, FakeTensorMode
from torch.nn.modules.module import register_module_forward_hook
from torch.utils._python_dispatch import TorchDispatchMode

from mmcrrs import PolygonInferencer
from mmcrrs.compat.checkpoint_saving import make_portable
from mmcrrs.compat.device import choose_device
from mmcrrs.engine.running import build_runner
from mmcrrs.errors import InputError
from mmcrrs.models import ContourRefiner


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
    assert PolygonInferencer(trained[1]).model.network.device == torch.device('cpu')


@pytest.mark.parametrize(
    ('found', 'asked', 'used'),
    [('meta', '', 'meta'), ('cpu', 'meta', 'meta'), ('cuda', 'cpu', 'cpu')],
)
def test_the_model_goes_to_the_device_asked_for(found, asked, used, machine, scenes, tmp_path):
    """torch's `meta` device stands in for a GPU."""
    machine(found, asked)
    model = build_runner(tiny_config(scenes, tmp_path)).model
    assert {weight.device.type for weight in model.parameters()} == {used}


@pytest.mark.parametrize(('precision', 'rounds'), [('auto', True), ('float32', False)])
def test_float32_keeps_cudnn_from_tf32_while_it_predicts(precision, rounds, trained):
    def allows_tf32():
        cudnn = torch.backends.cudnn
        return cudnn.conv.fp32_precision == 'tf32' if hasattr(cudnn, 'conv') else cudnn.allow_tf32

    inferencer, seen = PolygonInferencer(trained[1], 'cpu', precision=precision), set()
    with register_module_forward_hook(lambda *_: seen.add(allows_tf32())):
        inferencer(photo(0))
    assert seen == {rounds}
    assert torch.backends.cudnn.allow_tf32


def test_a_refiners_passes_copy_nothing_to_the_device():
    """Each such copy makes the CPU wait until the GPU has done all earlier work."""
    refiner, copied = ContourRefiner(4, 8).to('meta'), []
    maps, stars = [torch.ones(1, 4, 8, 8, device='meta')], torch.ones(3, 26, device='meta')
    image = torch.zeros(3, dtype=torch.long, device='meta')

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            out = operator(*args, **(kwargs or {}))
            if getattr(out, 'is_meta', False):
                copied.extend(a.shape for a in args if getattr(a, 'is_cpu', False) and a.ndim)
            return out

    refiner.refine(maps, stars, image)  # The first call may fill caches.
    with Watch():
        refiner.refine(maps, stars, image)
    assert copied == []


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
