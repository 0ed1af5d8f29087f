"""Compiled kernels are kept between starts, wherever the package is installed."""

import os
import subprocess
import sys

from support import ROOT

PROGRAM = """
import runpy
kernel = runpy.run_path({jit!r})['kernel']

@kernel
def double(x):
    return 2 * x

print(double(21), sum(double.stats.cache_hits.values()))
"""


def run(folder, cache_home):
    environment = {**os.environ, 'XDG_CACHE_HOME': str(cache_home)}
    environment.pop('NUMBA_CACHE_DIR', None)
    command = [sys.executable, '-B', '-c', 'import program']
    return subprocess.check_output(command, cwd=folder, env=environment, text=True).split()


def test_a_read_only_install_compiles_once_and_works_with_no_cache_at_all(tmp_path):
    (tmp_path / 'program.py').write_text(PROGRAM.format(jit=str(ROOT / 'mmcrrs/geometry/jit.py')))
    # A file in the folder's place is unwritable even for root.
    (tmp_path / '__pycache__').touch()
    assert run(tmp_path, tmp_path / 'home') == ['42', '0']
    assert run(tmp_path, tmp_path / 'home') == ['42', '1']
    assert run(tmp_path, tmp_path / '__pycache__') == ['42', '0']
