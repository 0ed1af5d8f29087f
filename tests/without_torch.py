"""In an install for prediction alone, every test runs that can. The others are skipped."""

from contextlib import contextmanager

import pytest

from mmcrrs.errors import TRAINING_LIBRARIES

TRAINING_ONLY = (*TRAINING_LIBRARIES, 'transformers', 'onnx', 'optuna')


@contextmanager
def _skipping_training():
    try:
        yield
    except (ModuleNotFoundError, pytest.Collector.CollectError) as error:
        cause = error if isinstance(error, ModuleNotFoundError) else error.__cause__
        if isinstance(cause, ModuleNotFoundError) and cause.name in TRAINING_ONLY:
            pytest.skip(f'needs {cause.name}', allow_module_level=True)
        raise


class _Module(pytest.Module):
    def collect(self):
        with _skipping_training():
            return super().collect()


def pytest_ignore_collect(collection_path):
    return collection_path.name == 'experiments' or None  # Its conftest.py needs MMEngine.


def pytest_pycollect_makemodule(module_path, parent):
    return _Module.from_parent(parent, path=module_path)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup():
    with _skipping_training():
        return (yield)


pytest_runtest_call = pytest_runtest_setup
