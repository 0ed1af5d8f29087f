"""The `mmcrrs` command."""

import signal
import sys

import pytest

from mmcrrs import cli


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
    assert command('train', tmp_path / 'none.py').startswith(f'error: {tmp_path / "none.py"}')


def test_a_missing_library_is_named_with_its_extra(command, tmp_path, monkeypatch):
    (tool := tmp_path / 'tool.py').write_text('"""A tool."""\nimport mmdet, absent')
    monkeypatch.setattr(cli, '_tools', lambda: dict(tool=tool))
    with pytest.raises(ModuleNotFoundError, match='absent'):
        command('tool')
    monkeypatch.setitem(sys.modules, 'mmdet', None)
    assert command('tool').endswith("run `pip install '/path/to/mmcrrs[lite]'`.")
