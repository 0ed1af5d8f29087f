import gc
import os
import signal
import tempfile
from importlib.util import find_spec

# Before torch loads: two test processes with two threads each only slow one another.
os.environ.setdefault('OMP_NUM_THREADS', '1')
os.environ['XDG_CACHE_HOME'] = (_cache := tempfile.TemporaryDirectory()).name
# A shell starts its background jobs with Ctrl-C ignored, and some tests press it.
signal.signal(signal.SIGINT, signal.default_int_handler)

import hypothesis
import numpy as np
import pytest

import mmcrrs  # noqa: F401  (before anything from MMDetection)
import support

pytest_plugins = ['with_torch' if find_spec('mmdet') else 'without_torch']

hypothesis.settings.register_profile(
    'quick',
    max_examples=40,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=[
        hypothesis.HealthCheck.too_slow,
        hypothesis.HealthCheck.function_scoped_fixture,
    ],
)
hypothesis.settings.load_profile('quick')


@pytest.fixture(autouse=True)
def seeded():
    np.random.seed(0)


@pytest.fixture(scope='module', autouse=True)
def quick_collections():
    """MMEngine runs the collector for each dataset, and it would scan every imported module."""
    gc.freeze()


@pytest.fixture
def log(request, tmp_path):
    """A function that returns what MMEngine has logged in this test, outside of any runner."""
    from mmengine.logging import MMLogger

    path = tmp_path / 'captured.log'
    MMLogger.get_instance(request.node.nodeid, log_file=str(path))
    return lambda: path.read_text(encoding='utf-8')


@pytest.fixture(scope='session')
def scenes(tmp_path_factory):
    """A folder of 12 synthetic 160x121 scenes in WoodScape's layout. Do not change it."""
    from mmcrrs.data_tools.synthetic import write_dataset

    root = tmp_path_factory.mktemp('scenes') / 'data'
    write_dataset(root, images=12, width=160, workers=1)
    return root


@pytest.fixture(scope='session')
def trained(tmp_path_factory, scenes):
    """The config and checkpoint files of a tiny model after two epochs. Do not change them."""
    from mmcrrs.apis import run_training

    work_dir = tmp_path_factory.mktemp('trained')
    run_training(support.tiny_config(scenes, work_dir, max_epochs=2))
    return work_dir / 'demo.py', work_dir / 'epoch_2.pth'
