import functools
import http.server
import os
import pickle
import threading

import numpy as np
import pytest
import torch
from mmengine.logging import MessageHub
from mmengine.runner import CheckpointLoader

from mmcrrs.compat import load_checkpoint
from mmcrrs.errors import InputError


class Call:
    """Unpickling this calls a function."""

    def __init__(self, function, *arguments):
        self.reduced = function, arguments

    def __reduce__(self):
        return self.reduced


def stock_checkpoint():
    """What MMEngine's own runner saves: log histories and NumPy values among the tensors."""
    hub = MessageHub('stock')
    hub.update_scalar('train/loss', np.float64(0.5))
    hub.update_info('best_score', np.float32(0.25))
    meta = dict(seed=np.int64(7), palette=np.array([[1, 2, 3], [4, 5, 6]]).T, config='print(1)')
    weights = torch.nn.BatchNorm2d(2).half().state_dict()
    return dict(meta=meta, state_dict=weights, message_hub=hub.state_dict())


@pytest.mark.parametrize('zipped', [True, False])
def test_a_stock_checkpoint_loads_as_plain_data(tmp_path, zipped):
    saved = stock_checkpoint()
    torch.save(saved, tmp_path / 'a.pth', _use_new_zipfile_serialization=zipped)
    loaded = CheckpointLoader.load_checkpoint(str(tmp_path / 'a.pth'))
    torch.testing.assert_close(loaded['state_dict'], saved['state_dict'])
    assert loaded['meta'] == dict(seed=7, palette=[[1, 4], [2, 5], [3, 6]])
    assert loaded['message_hub']['runtime_info'] == dict(best_score=0.25)
    assert loaded['message_hub']['log_scalars'] == {}


@pytest.mark.parametrize('module', [b'numpy.core.multiarray', b'numpy._core.multiarray'])
def test_values_from_either_numpy_load(tmp_path, module):
    torch.save(
        dict(score=np.float64(0.5)), tmp_path / 'a.pth', _use_new_zipfile_serialization=False
    )
    data = (tmp_path / 'a.pth').read_bytes().replace(b'numpy._core', b'numpy.core')
    (tmp_path / 'a.pth').write_bytes(data.replace(b'numpy.core.multiarray', module))
    assert load_checkpoint(tmp_path / 'a.pth') == dict(score=0.5)


@pytest.mark.parametrize('form', ['zip', 'legacy', 'bare'])
@pytest.mark.parametrize('route', ['os', 'eval', 'object array'])
def test_a_checkpoint_cannot_run_code(tmp_path, form, route):
    marker, path = tmp_path / 'marker', tmp_path / 'bad.pth'
    payload = {
        'os': Call(os.mkdir, str(marker)),
        'eval': Call(eval, f'open({str(marker)!r}, "w")'),
        'object array': np.array([None]),
    }[route]
    if form == 'bare':
        path.write_bytes(pickle.dumps(payload, 2))
    else:
        torch.save(dict(meta=payload), path, _use_new_zipfile_serialization=form == 'zip')
    with pytest.raises(InputError, match=r'bad\.pth: .*refused'):
        CheckpointLoader.load_checkpoint(str(path))
    assert not marker.exists()


def test_getattr_reaches_nothing(tmp_path):
    torch.save(dict(x=Call(getattr, torch.ones(1), '__class__')), tmp_path / 'a.pth')
    assert not callable(load_checkpoint(tmp_path / 'a.pth')['x'])


def test_torchscript_and_broken_files_are_named(tmp_path):
    torch.jit.trace(torch.nn.ReLU(), torch.ones(1)).save(str(tmp_path / 'script.pth'))
    torch.save(dict(x=torch.ones(99)), tmp_path / 'cut.pth')
    (tmp_path / 'cut.pth').write_bytes((tmp_path / 'cut.pth').read_bytes()[:300])
    (tmp_path / 'empty.pth').touch()
    (tmp_path / 'text.safetensors').write_text('not weights')
    for name, cause in (
        ('script.pth', 'TorchScript'),
        ('cut.pth', 'cannot be loaded'),
        ('empty.pth', 'cannot be loaded'),
        ('text.safetensors', 'cannot be loaded'),
        ('absent.pth', 'No such file'),
    ):
        with pytest.raises(InputError, match=f'{name}: .*{cause}'):
            load_checkpoint(tmp_path / name)


def test_a_url_is_loaded_with_the_same_restrictions(tmp_path, monkeypatch):
    monkeypatch.setenv('TORCH_HOME', str(tmp_path / 'cache'))
    monkeypatch.setenv('no_proxy', '127.0.0.1')
    torch.save(stock_checkpoint(), tmp_path / 'good.pth')
    torch.save(dict(x=Call(os.mkdir, str(tmp_path / 'marker'))), tmp_path / 'bad.pth')
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(('127.0.0.1', 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f'http://127.0.0.1:{server.server_port}'
        try:
            assert CheckpointLoader.load_checkpoint(f'{url}/good.pth')['meta']['seed'] == 7
            with pytest.raises(InputError, match='refused'):
                CheckpointLoader.load_checkpoint(f'{url}/bad.pth')
        finally:
            server.shutdown()
    assert not (tmp_path / 'marker').exists()
