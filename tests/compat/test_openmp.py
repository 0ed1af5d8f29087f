"""How long torch's threads spin, as the OpenMP runtime itself reports it."""

import ctypes
import os
import re
import subprocess
import sys

import pytest
import torch
from support import ROOT

from mmcrrs.compat import openmp

pytestmark = pytest.mark.skipif(sys.platform != 'linux', reason='reads /proc')

# It loads only this one module of mmcrrs, which takes a fraction of the time.
AFTER_TORCH = f"""
import ctypes, os, runpy, torch
torch.set_num_threads(2)
torch.ones(10**6).sum()
threads = lambda: len(os.listdir('/proc/self/task'))
before = threads()
runpy.run_path({openmp.__file__!r})['shorten_waits']()
runtime = ctypes.CDLL(torch._C.__file__)
if hasattr(runtime, 'kmp_get_blocktime'):
    print(runtime.kmp_get_blocktime() == 0)
else:  # GNU's manual: the spin is short if there are more OpenMP threads than CPUs.
    print(2 + (threads() - before - 1) > len(os.sched_getaffinity(0)))
"""


def python(code, **variables):
    unset = ('OMP_WAIT_POLICY', *openmp.SHORT_WAITS)
    environment = {name: value for name, value in os.environ.items() if name not in unset}
    options = dict(cwd=ROOT, env=environment | variables, capture_output=True, text=True)
    return subprocess.run([sys.executable, '-c', code], check=True, **options)


@pytest.mark.modern
def test_the_import_shortens_the_spin_and_chooses_the_device():
    code = 'import mmcrrs, mmengine.device; print(mmengine.device.get_device())'
    done = python(code, OMP_DISPLAY_ENV='verbose', MMCRRS_DEVICE='mps')
    assert set(re.findall(r"GOMP_SPINCOUNT = '(\d+)'", done.stderr)) == {'2000'}
    assert done.stdout == 'mps\n'


def test_the_spin_is_shortened_after_torch_has_started_too():
    assert python(AFTER_TORCH).stdout == 'True\n'


def test_openmp_may_not_shrink_a_team_under_load():
    """conda's OpenCV allows it, and then a backward pass on a busy machine never ends."""
    assert ctypes.CDLL(torch._C.__file__).omp_get_dynamic() == 0


def test_the_users_own_policy_is_kept(monkeypatch):
    monkeypatch.setattr(os, 'environ', dict(OMP_WAIT_POLICY='active'))
    openmp.shorten_waits()
    assert os.environ == dict(OMP_WAIT_POLICY='active')
