import json
import math
import statistics
import sys
from itertools import islice

import pytest
from answers import give_answers
from hypothesis import given
from hypothesis import strategies as st
from mmdet.registry import DATASETS
from support import TINY, tool

from mmcrrs.apis import load_config, run_training
from mmcrrs.config.walking import changed_keys
from mmcrrs.config.writing import write_config
from mmcrrs.errors import InputError
from mmcrrs.experiments.recipes import Recipe
from mmcrrs.experiments.slices import on_training_slices, split_positions
from mmcrrs.experiments.tuning import evolve, own_genes, search

SMALL = {
    'model': {
        'bbox_head': dict(
            loss_reg=[dict(mode='siou', loss_weight=2), dict()], loss_cls=dict(loss_weight=3)
        )
    }
}


def bowl(cfg):
    """A fitness that peaks at θ = 3 and factors of 2 and 1/2."""
    head = cfg.model.bbox_head
    factors = head.loss_reg[1].loss_weight / 2, head.loss_cls.loss_weight / 3 * 2
    return 1 / (1 + (head.loss_reg[0].theta - 3) ** 2 + sum(math.log(f) ** 2 for f in factors))


@given(st.integers(1, 300), st.integers(1, 300), st.integers(0, 300), st.integers(0, 9))
def test_slices_have_their_sizes_and_share_nothing(train, held_out, spare, seed):
    a, b = split_positions(train + held_out + spare, train, held_out, seed)
    assert (len(a), len(b), len({*a, *b})) == (train, held_out, train + held_out)
    assert {*a, *b} <= set(range(train + held_out + spare))


def test_slices_that_do_not_fit_are_refused():
    with pytest.raises(InputError, match='has 10 images'):
        split_positions(10, 8, 3, 0)


def images(settings, loader):
    dataset = settings[loader]['dataset']
    dataset = DATASETS.build(dict(dataset.get('dataset', dataset), pipeline=[]))
    return {dataset.get_data_info(i)['img_path'] for i in range(len(dataset))}


@pytest.mark.parametrize(
    ('name', 'options'),
    [('demo.py', {'train_dataloader.dataset.indices': -8}), ('yolox_s_crrs_mosaic.py', {})],
)
def test_both_slices_come_from_the_training_set(scenes, name, options):
    whole = Recipe(options=options, data_root=scenes).settings(name)
    sliced = on_training_slices(whole, 5, 3)
    train, held_out = images(sliced, 'train_dataloader'), images(sliced, 'val_dataloader')
    assert (len(train), len(held_out), train & held_out) == (5, 3, set())
    assert train | held_out <= images(whole, 'train_dataloader') - images(whole, 'val_dataloader')
    pipelines = [s['val_dataloader']['dataset']['pipeline'] for s in (whole, sliced)]
    assert pipelines[0] == pipelines[1]


def test_theta_is_searched_only_where_a_loss_has_it():
    assert 'theta' not in own_genes(Recipe().settings('rects.py'))
    with pytest.raises(InputError, match='loss_reg'):
        own_genes(Recipe().settings('box_yolox.py'))


def test_without_optuna_the_tool_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, 'optuna', None)
    with pytest.raises(InputError, match=r"pip install '\.\[tune\]'"):
        tool('tune').main(['siou.py'])


@pytest.mark.modern
def test_the_search_climbs_and_a_killed_one_ends_the_same(tmp_path, training):
    training.outcome = bowl
    whole = list(islice(evolve(SMALL, tmp_path / 'whole', population=6), 37))
    assert whole[0].genes == dict(theta=4, reg_factor=1, cls_factor=1)
    assert len({tuple(trial.genes.values()) for trial in whole}) == 37
    assert all(2 <= trial.genes['theta'] <= 6 for trial in whole)
    first, last = (statistics.mean(t.fitness for t in part) for part in (whole[1:7], whole[-12:]))
    assert last > first

    training.calls.clear()
    training.outcome = lambda cfg: bowl(cfg) if len(training.calls) != 10 else 'error: killed'
    with pytest.raises(InputError, match='trial 9 failed: killed'):
        list(evolve(SMALL, tmp_path / 'cut', population=6))
    assert list(islice(evolve(SMALL, tmp_path / 'cut', population=6), 16)) == whole[:16]
    assert len(training.calls) == 17
    assert not list(tmp_path.rglob('*.pth'))


@pytest.mark.modern
def test_a_diverged_trial_counts_once_and_a_threshold_stops_the_search(tmp_path, training):
    outcomes = iter([0.1, "error: the network's output holds NaN or infinity", 0.3, 0.6])
    training.outcome = lambda cfg: next(outcomes)
    assert search(evolve(SMALL, tmp_path), SMALL, tmp_path, 2).number == 0
    assert search(evolve(SMALL, tmp_path), SMALL, tmp_path, 50, threshold=0.6).number == 3
    trials = json.loads((tmp_path / 'trials.json').read_text())
    assert [t['fitness'] for t in trials] == [0.1, 0, 0.3, 0.6]
    assert [t['diverged'] for t in trials] == [False, True, False, False]


@pytest.mark.modern
def test_the_best_config_differs_only_in_its_genes_and_trains(
    tmp_path, scenes, training, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    training.outcome = lambda cfg: {1: 0.1, 2: 0.4, 3: 0.2}[len(training.calls)]
    options = [f'{key}={value}' for key, value in TINY.items()]
    args = ['siou.py', '--base', 'demo.py', '--data-root', str(scenes), '--trials', '3']
    tool('tune').main([*args, '--max-epochs', '1', '--cfg-options', *options])

    best, won = Recipe().settings('work_dirs/tune/best.py'), training.calls[1]['cfg']
    start = Recipe('demo.py', TINY, scenes).settings('siou.py')
    changed = ['model.bbox_head.loss_cls.loss_weight', 'model.bbox_head.loss_reg']
    assert sorted(changed_keys(start, best)) == changed
    assert best['model'] == won.model.to_dict()

    write_config(tmp_path / 'trial.py', won.to_dict())
    give_answers(monkeypatch)
    for config in ('work_dirs/tune/best.py', 'trial.py'):
        assert run_training(load_config(config, max_epochs=1))['polygon/mAP'] == pytest.approx(1)
