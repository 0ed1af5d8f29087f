"""The GPU's kernels: interpreted and compiled on any machine, and run where there is a GPU."""

import os
import subprocess
import sys
import typing
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from support import ROOT

from mmcrrs.geometry import overlap_choice, overlap_torch

needs_a_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason='needs a GPU')


@pytest.mark.modern
@pytest.mark.parametrize('device', ['cpu', pytest.param('cuda', marks=needs_a_gpu)])
def test_they_match_shapely_and_the_cpus_kernel(device):
    pytest.importorskip('triton')
    path = os.pathsep.join([str(ROOT), str(ROOT / 'tests'), os.environ.get('PYTHONPATH', '')])
    environment = dict(os.environ, PYTHONPATH=path, TRITON_INTERPRET=str(int(device == 'cpu')))
    script = Path(__file__).with_name('fused_checks.py')
    subprocess.run([sys.executable, script, device], env=environment, check=True)


@pytest.mark.modern
@pytest.mark.parametrize('capability', [80, 90])
@pytest.mark.parametrize('name', ['shared_area_kernel', 'edge_shares_kernel'])
def test_they_compile(name, capability, tmp_path, monkeypatch):
    triton = pytest.importorskip('triton')
    from triton.backends.compiler import GPUTarget

    with monkeypatch.context() as patch:
        patch.setattr(typing, 'Any', typing.NoReturn)  # In Python 3.10 it is no class either.
        spec = find_spec('mmcrrs.geometry.overlap_triton')
        spec.loader.exec_module(overlap_triton := module_from_spec(spec))
    monkeypatch.setenv('TRITON_CACHE_DIR', str(tmp_path))
    kernel = getattr(overlap_triton, name)
    for real in ('*fp32', '*fp64'):
        types = [real, real, '*i64', '*i64', real, 'i32', 'i32', 'constexpr', 'constexpr']
        signature = dict(zip(kernel.arg_names, types, strict=True))
        source = triton.compiler.ASTSource(kernel, signature, overlap_triton.TILE)
        built = triton.compile(source, GPUTarget('cuda', capability, 32), overlap_triton.OPTIONS)
        assert built.asm['cubin'] and f'sm_{capability}' in built.asm['ptx']
        assert 'fma.rn' not in built.asm['ptx']


def fail(*_):
    raise RuntimeError('Failed to find C compiler')


@pytest.mark.parametrize(
    ('changes', 'cause'),
    [
        ({}, None),
        (dict(shared_area=lambda *a: 1.01 * overlap_torch.shared_area(*a)), 'shared_area is off'),
        (dict(edge_shares=lambda *a: overlap_torch.edge_shares(*a) / 0), 'edge_shares is off'),
        (dict(shared_area=fail), 'C compiler'),
    ],
)
def test_kernels_that_fail_their_first_check_are_not_used(changes, cause, monkeypatch, log):
    kernels = SimpleNamespace(**vars(overlap_torch) | changes)
    monkeypatch.setattr(overlap_choice, 'import_module', lambda *_: kernels)
    chosen = overlap_choice.checked_kernels.__wrapped__(torch.device('cpu'), torch.float32)
    assert chosen is (overlap_torch if cause else kernels)
    assert cause in log() if cause else not log()
