"""The package as users get it: installed outside the checkout, and run through mim."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, TINY

pytest.importorskip('mim')
pytestmark = pytest.mark.modern


def run(*command, **options):
    done = subprocess.run(
        [sys.executable, *map(str, command)], capture_output=True, text=True, **options
    )
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return done.stdout + done.stderr


def clone_without_links(target):
    """The checkout as git writes it with core.symlinks=false: each link is a file of its path."""
    generated = shutil.ignore_patterns(
        '.venv*', '.git', 'data', 'work_dirs', 'build', '*.egg-info', '__pycache__', '.*_cache'
    )
    shutil.copytree(ROOT, target, symlinks=True, ignore=generated)
    for link in filter(Path.is_symlink, list((target / 'mmcrrs/.mim').iterdir())):
        text = os.readlink(link)
        link.unlink()
        link.write_text(text)
    return target


def test_mim_makes_data_trains_and_tests_from_a_wheel(tmp_path):
    """The wheel is built from an sdist, so a file that either of them lacks is missed."""
    source, site = clone_without_links(tmp_path / 'source'), tmp_path / 'site'
    run('-c', 'import setuptools.build_meta as backend; backend.build_sdist("dist")', cwd=source)
    (sdist,) = (source / 'dist').iterdir()
    run(
        '-m',
        'pip',
        'install',
        '--no-deps',
        '--no-build-isolation',
        '--no-index',
        '--target',
        site,
        sdist,
    )
    shutil.rmtree(source)
    for folder, pattern in (('configs', '*.py'), ('tools', '*.py'), ('tools', '*.sh')):
        shipped = [path.relative_to(ROOT) for path in (ROOT / folder).rglob(pattern)]
        missing = {path.name for path in shipped if not (site / 'mmcrrs/.mim' / path).is_file()}
        assert missing <= {'benchmark.py'}
    assert list(site.rglob('benchmark*')) == []
    street = 'mmcrrs/weights/street.pth'
    assert (site / street).read_bytes() == (ROOT / street).read_bytes()
    assert (site / 'mmcrrs/.mim/model-index.yml').read_text() == (
        ROOT / 'model-index.yml'
    ).read_text()
    assert os.access(site / 'mmcrrs/.mim/tools/dist_train.sh', os.X_OK)

    outside = dict(cwd=tmp_path, env=dict(os.environ, PYTHONPATH=str(site)))
    options = [f'{key}={value}'.replace(' ', '') for key, value in TINY.items()]
    run(
        '-m',
        'mim',
        'run',
        'mmcrrs',
        'make_demo_data',
        'data/demo',
        '--images',
        8,
        '--width',
        160,
        **outside,
    )
    output = run(
        '-m',
        'mim',
        'train',
        'mmcrrs',
        'demo.py',
        '--max-epochs',
        1,
        '--cfg-options',
        *options,
        **outside,
    )
    assert f'{site}/mmcrrs/.mim/tools/train.py' in output
    test = ('test', 'mmcrrs', 'demo.py', '--checkpoint', 'work_dirs/demo/epoch_1.pth')
    output = run('-m', 'mim', *test, '--cfg-options', *options, **outside)
    assert 'class: traffic light' in output
    assert 'DeprecationWarning' not in output


def test_missing_data_is_a_message_and_not_a_traceback(tmp_path):
    command = [sys.executable, ROOT / 'tools/train.py', ROOT / 'configs/yolox_s_crrs.py']
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.startswith('error: data/woodscape: no WoodScape data here')
