"""The `mmcrrs` command."""

import importlib
import signal
import sys

import pytest

import mmcrrs
from mmcrrs import cli

TOOL = """'A tool.'
from mmcrrs.errors import report_errors
report_errors(lambda: __import__({!r}))
"""


@pytest.fixture
def command(monkeypatch):
    """Runs the command in this process, and gives its exit status or its error."""
    monkeypatch.setattr(sys, 'argv', ['mmcrrs'])
    monkeypatch.setattr(signal, 'signal', lambda *_: None)

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            cli.main(list(map(str, arguments)))
        return stop.value.code

    return run


def test_alone_it_lists_the_tools(command, capsys):
    assert command() == 0
    rows = [line.split(maxsplit=1) for line in capsys.readouterr().out.splitlines()]
    assert ['train', 'Train a detector.'] in rows


def test_an_unknown_tool_is_named(command, capsys):
    assert command('predcit', 'street') == 2
    assert "invalid choice: 'predcit'" in capsys.readouterr().err


def test_a_tool_gets_its_arguments_and_reports_bad_ones(command, tmp_path):
    assert not command('make_demo_data', tmp_path / 'data', '--images', 2, '--width', 160)
    assert len(list(tmp_path.glob('data/rgb_images/*'))) == 2
    assert command('make_demo_data', tmp_path / 'more', '--images', 0).startswith('error: images')


def test_a_library_that_only_training_has_is_named_with_its_extra(command, tmp_path, monkeypatch):
    def needing(library):
        monkeypatch.setitem(sys.modules, library, None)
        (tmp_path / 'tool.py').write_text(TOOL.format(library))
        return command('tool')

    monkeypatch.setattr(cli, '_tools', lambda: dict(tool=tmp_path / 'tool.py'))
    assert needing('mmdet').endswith("run `pip install '/path/to/mmcrrs[lite]'`.")
    with pytest.raises(ModuleNotFoundError, match='absent'):
        needing('absent')


def test_without_opencv_the_import_names_the_extras(monkeypatch):
    monkeypatch.setitem(sys.modules, 'cv2', None)
    with pytest.raises(ImportError, match=r'needs OpenCV.*\[predict\]'):
        importlib.reload(mmcrrs)
