import json

import numpy as np
import pytest
from PIL import Image
from support import CONFIGS, TINY, tool

from mmcrrs.errors import InputError
from mmcrrs.experiments.dwa_plots import earlier_mean, plot_history, read_history
from mmcrrs.experiments.report import Row, markdown

KINDS = ('loss', 'weight')


def ablate(work_dir, *args):
    return tool('ablate').main([*map(str, args), '--work-dir', str(work_dir)])


def test_a_table_survives_a_failure_and_resumes(tmp_path, training):
    def outcome(cfg):
        temperature, seed = cfg.default_hooks.dwa.temperature, cfg.randomness.seed
        return 'error: out of luck' if (temperature, seed) == (1, 0) else (temperature + seed) / 100

    training.outcome = outcome
    args = '--table', '3', '--base', 'demo.py', '--seeds', '0', '2', '4'
    assert ablate(tmp_path, *args) == 1
    text = (tmp_path / 'table_3.md').read_text(encoding='utf-8')
    cells = [[cell.strip() for cell in line.split('|')[1:-1]] for line in text.splitlines()[2:5]]
    assert cells == [
        ['`dwa_t1`', '4.00 ± 1.41', '2', '1', '30.95'],
        ['`dwa_t20`', '22.00 ± 2.00', '3', '0', '40.60'],
        ['`dwa_t50`', '52.00 ± 2.00', '3', '0', '35.55'],
    ]
    assert '`dwa_t1`, seed 0, failed: `out of luck`' in text

    training.calls.clear()
    training.outcome = lambda cfg: 0.01
    assert ablate(tmp_path, *args) == 0
    assert [call['folder'] for call in training.calls] == [tmp_path / 'dwa_t1' / 'seed_0']
    assert '--resume' in training.calls[0]['command']
    row = json.loads((tmp_path / 'table_3.json').read_text(encoding='utf-8'))[0]
    assert row['summary'] == {'polygon/mAP': pytest.approx(dict(mean=0.03, std=0.02, n=3))}
    assert (list(row['seeds']), row['failures']) == (['0', '2', '4'], {})


def test_tables_share_a_run_and_each_keeps_its_own_paper_figure(tmp_path, training):
    assert ablate(tmp_path, '--table', 1, '--table', 2, 'demo.py', 'circles.py') == 0
    assert len(training.calls) == 7
    first, second = (
        {row['config']: row for row in json.loads((tmp_path / f'table_{n}.json').read_text())}
        for n in (1, 2)
    )
    assert list(first) == ['vertex_rects', 'rects', 'demo', 'circles']
    assert [t['rects']['paper_map_percent'] for t in (first, second)] == [25.97, 34.10]
    assert [t['circles']['paper_map_percent'] for t in (first, second)] == [None, 32.24]
    assert all(list(row['seeds']) == ['0'] for row in [*first.values(), *second.values()])


def test_the_table_shows_how_far_the_dwa_weights_moved(tmp_path, training):
    args = 'dwa_t1.py', 'no_dwa.py', '--seeds', 0, 1
    ablate(tmp_path, *args)
    for seed, updates in enumerate([[(1, 1), (1.2, 0.8), (1.1, 0.9, 1)], [(1, 1), (0.7, 1.3)]]):
        log = tmp_path / 'dwa_t1' / f'seed_{seed}' / 'attempt' / 'vis_data' / 'dwa.json'
        log.parent.mkdir(parents=True)
        with log.open('w') as file:
            for step, weights in enumerate(updates):
                record = {f'dwa/{kind}/r_{i}': w for i, w in enumerate(weights) for kind in KINDS}
                print(json.dumps(dict(record, step=step)), file=file)
    ablate(tmp_path, *args)
    lines = (tmp_path / 'results.md').read_text(encoding='utf-8').splitlines()[2:4]
    cells = [[cell.strip() for cell in line.split('|')[-3:-1]] for line in lines]
    assert cells == [['0.700 to 1.300', '0.2250'], ['', '']]  # The mean of 0.15 and 0.3.


def test_changed_settings_are_refused_before_anything_trains(tmp_path, training):
    ablate(tmp_path, 'rects.py', '--max-epochs', 2)
    with pytest.raises(InputError, match=r'rects/seed_0.*train_cfg\.max_epochs'):
        ablate(tmp_path, 'circles.py', 'rects.py', '--max-epochs', 3)
    assert len(training.calls) == 1


def test_jobs_get_one_thread_and_runs_their_processes(tmp_path, training):
    ablate(tmp_path, 'rects.py', 'rects.py', '--seeds', 0, 1, 1, '--jobs', 2, '--processes', 3)
    assert len(training.calls) == 2
    for call in training.calls:
        assert call['env']['OMP_NUM_THREADS'] == '1'
        assert call['command'][1].endswith('dist_train.sh') and call['command'][3] == '3'


@pytest.mark.parametrize('flag', ['--jobs', '--processes', '--seeds', '--max-epochs'])
def test_bad_numbers_are_refused(tmp_path, flag):
    with pytest.raises(InputError, match='must be a whole number'):
        ablate(tmp_path, 'rects.py', flag, '-1')


def test_two_configs_of_one_name_are_refused(tmp_path):
    (tmp_path / 'rects.py').write_text(f'_base_ = {str(CONFIGS / "demo.py")!r}')
    with pytest.raises(InputError, match='same name'):
        ablate(tmp_path, '--table', 1, tmp_path / 'rects.py')


def test_a_name_stays_text_in_the_table():
    line = markdown([Row('a|<b>`', metrics={0: {'polygon/mAP': 0.5}})]).splitlines()[2]
    assert line.startswith("| `a\\|<b>'` |") and ' 50.00 |' in line


def test_the_plot_follows_the_last_attempt_at_each_step(tmp_path):
    def log(attempt, losses, tail=''):
        (tmp_path / attempt / 'vis_data').mkdir(parents=True)
        lines = [
            json.dumps(
                {'step': step, 'dwa/loss/r_0': loss, 'dwa/loss/r_1': 1}
                | {'dwa/weight/r_0': 1.5, 'dwa/weight/r_1': 0.5}
            )
            for step, loss in losses.items()
        ]
        (tmp_path / attempt / 'vis_data' / 'dwa.json').write_text('\n'.join([*lines, tail]))

    log('20250101_110000', {2: 3, 3: 2})
    log('20250101_100000', {1: 7, 2: 99}, '{"step": 3, "dwa/lo')
    top, bottom = plot_history(read_history(tmp_path), '$a').axes
    np.testing.assert_array_equal(
        [line.get_ydata() for line in top.lines], [[8, 4, 3], [np.nan, 8, 6]]
    )
    assert [line.get_ydata()[-1] for line in bottom.lines] == [1.5, 0.5]


def test_the_running_mean_starts_when_a_term_joins():
    means = earlier_mean(np.array([np.nan, 4, 2, 9]))
    np.testing.assert_array_equal(means, [np.nan, np.nan, 4, 3])


@pytest.mark.modern
def test_a_real_run_outside_the_checkout(tmp_path, scenes, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = [f'{key}={value}' for key, value in TINY.items()]
    args = '--base', 'demo.py', '--data-root', scenes, '--max-epochs', 2, '--cfg-options', *options
    assert ablate('my $é {runs}', 'polar_iou.py', *args) == 0
    folder = tmp_path / 'my $é {runs}' / 'polar_iou' / 'seed_0'
    assert 'dwa/loss/polar_iou' in read_history(folder)[2]
    assert Image.open(folder / 'dwa.png').size == (1200, 500)
    (row,) = json.loads((folder.parents[1] / 'results.json').read_text(encoding='utf-8'))
    assert row['seeds'] == {'0': json.loads((folder / 'metrics.json').read_text())}
