import json
from pathlib import Path

import pytest
from mmengine import Config

from mmcrrs.experiments import runs


class FakeTraining:
    """Stands in for the subprocess. `outcome(cfg)` gives an mAP, or a line to fail with."""

    def __init__(self):
        self.outcome = lambda cfg: 0.5
        self.calls = []

    def __call__(self, command, log, lock, env, stop=None):
        folder = Path(command[command.index('--work-dir') + 1])
        cfg = Config.fromfile(str(folder / 'config.py'))
        self.calls.append(dict(folder=folder, cfg=cfg, command=command, env=env))
        (folder / 'epoch_1.pth').touch()
        outcome = self.outcome(cfg)
        if isinstance(outcome, str):
            log.write(f'Epoch 1\n{outcome}\n'.encode())
            if 'NaN' in outcome:
                (folder / runs.DIVERGED).write_text(outcome)
            return 1
        (folder / 'metrics.json').write_text(json.dumps({'polygon/mAP': outcome, 'other': None}))
        return 0


@pytest.fixture
def training(monkeypatch):
    fake = FakeTraining()
    monkeypatch.setattr(runs, 'run_tied', fake)
    return fake
