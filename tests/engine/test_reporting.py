"""What a person sees of a training run, and when it validates."""

import shlex

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import tiny_config, tool

from mmcrrs.apis import run_training
from mmcrrs.engine import loops, pictures
from mmcrrs.visualization.training import draw_curves


def test_the_console_is_short_and_ends_with_a_command_that_works(
    scenes, tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr(pictures, 'draw_curves', draw_curves)  # Other tests save its time.
    work = tmp_path / "it's here"
    work.mkdir()
    (work / 'curves.png').write_text('mine')
    (work / 'metrics.json').write_text('{"mine": 1}')
    run_training(tiny_config(scenes, work, options={'train_cfg.val_interval': 1}, max_epochs=3))
    lines = capsys.readouterr().out.splitlines()
    assert next(i for i, line in enumerate(lines) if ': loss ' in line) < 15
    assert len(lines) < 60
    assert sum('class: person' in line for line in lines) == 1
    assert sum('Validation: polygon/mAP' in line for line in lines) == 2
    assert any(line.endswith(' s left') for line in lines)
    log = next(work.glob('*/*.log')).read_text(encoding='utf-8')
    assert 'Hooks will be executed' in log and log.count('class: person') == 3

    assert (work / 'curves.png').read_text() == 'mine'
    assert (work / 'metrics.json').read_text() == '{"mine": 1}'
    assert 'polygon/mAP' in (work / 'metrics_2.json').read_text()
    assert Image.open(work / 'curves_2.png').size == (1000, 400)
    assert Image.open(work / 'validation.jpg').width >= 480

    _, name, best, _, *options = shlex.split(lines[-1])
    tool(name).main(
        [best, str(next(scenes.glob('rgb_images/*'))), options[0], str(tmp_path / 'out')]
    )
    assert (tmp_path / 'out' / 'predictions.json').exists()
    saved, last = (torch.load(path, weights_only=True) for path in (best, work / 'epoch_3.pth'))
    assert 'best_' in best and 'ema_state_dict' not in saved and 'ema_state_dict' in last
    assert [epoch for epoch, _ in last['curves']['scores']['polygon/mAP']][:2] == [1, 2]


@given(st.integers(1, 300), st.floats(0.01, 50))
def test_validations_fill_their_budget_and_keep_within_it(epochs, budget):
    done, since = [], 0
    for epoch in range(1, epochs + 1):
        since += 1
        if loops.validation_is_due(since, epochs - epoch, budget - len(done)):
            done, since = [*done, epoch], 0
    assert done[-1] == epochs
    assert len(done) == max(1, min(epochs, int(budget)))


def test_when_a_run_validates_does_not_change_its_weights(scenes, tmp_path):
    saves = []
    for share, count in ((1e-6, 1), (1e6, 3)):
        cfg = tiny_config(
            scenes, tmp_path / str(count), options={'train_cfg.val_share': share}, max_epochs=3
        )
        run_training(cfg)
        log = next(tmp_path.glob(f'{count}/*/*.log')).read_text(encoding='utf-8')
        assert log.count('class: person') == count
        saves.append(torch.load(tmp_path / str(count) / 'epoch_3.pth', weights_only=True))
    torch.testing.assert_close(saves[0]['state_dict'], saves[1]['state_dict'], rtol=0, atol=0)


@pytest.mark.parametrize(
    ('seconds', 'text'), [(41.2, '41 s'), (710, '12 min'), (11_100, '3 h 5 min')]
)
def test_durations_read_easily(seconds, text):
    from mmcrrs.engine.console import duration

    assert duration(seconds) == text
