import fcntl
import multiprocessing
import os
import sys
import threading
import time

import pytest

from mmcrrs.errors import InputError
from mmcrrs.experiments.runs import Run, RunFailed, run_tied

# Like a training with a loader worker: two processes that hold the lock, and would for a while.
ENDLESS = """
import os, sys, time
if os.fork() == 0:
    open(sys.argv[1], 'w').close()
time.sleep(300)
"""


def hold(folder, command, stop=None):
    with open(folder / 'lock', 'w') as lock, open(folder / 'log', 'wb') as log:
        fcntl.flock(lock, fcntl.LOCK_EX)
        return run_tied([sys.executable, '-c', *command], log, lock.fileno(), {'WORD': 'hi'}, stop)


def is_free(folder):
    with open(folder / 'lock') as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


def eventually(condition):
    for _ in range(3000):
        if condition():
            return True
        time.sleep(0.02)
    return False


def test_a_tied_command_gives_its_status_and_output(tmp_path):
    assert hold(tmp_path, ['import os; print(os.environ["WORD"]); raise SystemExit(3)']) == 3
    assert (tmp_path / 'log').read_text() == 'hi\n'
    assert hold(tmp_path, ['import os; os.kill(os.getpid(), 9)']) == 128 + 9


@pytest.mark.filterwarnings('ignore:.*fork')
def test_kill_9_of_the_experiment_ends_its_training_and_the_workers(tmp_path):
    command = [ENDLESS, str(tmp_path / 'started')]
    parent = multiprocessing.get_context('fork').Process(target=hold, args=(tmp_path, command))
    parent.start()
    try:
        assert eventually((tmp_path / 'started').exists)
        assert not is_free(tmp_path)
    finally:
        parent.kill()
        parent.join()
    assert eventually(lambda: is_free(tmp_path))


def test_a_stop_ends_the_training(tmp_path):
    stop = threading.Event()
    stop.set()
    assert hold(tmp_path, [ENDLESS, os.devnull], stop) == 128 + 15
    assert eventually(lambda: is_free(tmp_path))


def test_a_run_waits_for_whoever_is_training_in_its_folder(tmp_path, training, capsys):
    results = []
    second = threading.Thread(target=lambda: results.append(Run(tmp_path, {'a': 1}).finish()))

    def outcome(cfg):
        second.start()
        assert eventually(lambda: 'waiting' in capsys.readouterr().out)
        return 0.25

    training.outcome = outcome
    first = Run(tmp_path, {'a': 1}).finish()
    second.join()
    assert (results, len(training.calls)) == ([first], 1)


@pytest.mark.parametrize('outcome', [0.5, 'error: cut short'])
def test_other_settings_never_join_a_result_or_a_checkpoint(tmp_path, training, outcome):
    training.outcome = lambda cfg: outcome
    run = Run(tmp_path, {'a': {'b': (1, 2), 'c': 3}})
    if isinstance(outcome, str):
        with pytest.raises(RunFailed, match=r'^cut short$'):
            run.finish()
    else:
        run.finish()
    run.check()
    with pytest.raises(InputError, match=r'other settings \(a\.b\)'):
        Run(tmp_path, {'a': {'b': (1, 5), 'c': 3}}).finish()
    with pytest.raises(InputError, match=r'other settings \(--processes\)'):
        Run(tmp_path, run.settings, processes=2).finish()
    assert len(training.calls) == 1


def test_a_run_that_saved_nothing_may_be_corrected(tmp_path, training):
    training.outcome = lambda cfg: 'error: no data' if cfg.root == 'typo' else 0.5
    with pytest.raises(RunFailed):
        Run(tmp_path, {'root': 'typo'}).finish()
    (tmp_path / 'epoch_1.pth').unlink()
    assert Run(tmp_path, {'root': 'right'}).finish()['polygon/mAP'] == 0.5


def test_someone_elses_training_is_left_alone(tmp_path):
    (tmp_path / 'epoch_3.pth').touch()
    with pytest.raises(InputError, match='some other training'):
        Run(tmp_path, {}).finish()
