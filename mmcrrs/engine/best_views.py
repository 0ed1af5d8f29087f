"""`views = 'best'`: a run ends by giving its checkpoints the views that score best."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.dist import is_main_process
from mmengine.hooks import Hook
from mmengine.runner import Runner

from ..cameras.layouts import MODES
from ..checkpoints.format import BEST_VIEWS
from ..checkpoints.work_dir import best_save, last_save
from ..compat.checkpoint_loading import read_file
from ..datasets.wrappers import Selection
from ..errors import require_choice
from ..files import atomic_path
from .console import ConsoleFilter
from .views_loop import ViewsTestLoop

# From the cheapest on. A dearer one must gain this much AP, on at most this many images.
CANDIDATES, GAIN, IMAGES = ('whole', 'tiles', 'auto'), 0.01, 40
SCORE = 'polygon/mAP'


def _store(path: Path, views: str) -> None:
    checkpoint = read_file(path)
    checkpoint['meta']['mmcrrs']['views'] = views
    with atomic_path(path) as partial, open(partial, 'wb') as file:
        torch.save(checkpoint, file)


class BestViewsHook(Hook):
    """Scores the last weights on some validation images, and changes the best and the last save."""

    def __init__(self, console: ConsoleFilter) -> None:
        self.console = console

    def before_train(self, runner: Any) -> None:
        require_choice('views', runner.cfg.get('views') or 'whole', (*MODES, 'auto', BEST_VIEWS))

    def _scores(self, runner: Any) -> dict[str, float]:
        dataset = runner.val_loop.dataloader.dataset
        chosen = np.linspace(0, len(dataset) - 1, min(IMAGES, len(dataset))).round().astype(int)
        loader = dict(runner.cfg.val_dataloader, dataset=Selection(dataset, chosen.tolist()))
        loader = Runner.build_dataloader(loader)
        scores = {}
        for views in CANDIDATES:
            loop = ViewsTestLoop(runner, loader, runner.val_loop.evaluator, views=views)
            scores[views] = loop.score().get(SCORE, np.nan)
        return scores

    def after_train(self, runner: Any) -> None:
        if runner.cfg.get('views') != BEST_VIEWS or runner.val_loop is None:
            return
        runner.logger.info('Choosing the views.')
        self.console.hushed = True
        try:
            scores = self._scores(runner)
        finally:
            self.console.hushed = False
        best = CANDIDATES[0]
        for views, score in scores.items():
            best = views if score > scores[best] + GAIN else best
        folder = Path(runner.work_dir)
        for path in {best_save(folder), last_save(folder)} if is_main_process() else ():
            if path:
                _store(path, best)
        table = ', '.join(f'{views} {score:.3f}' for views, score in scores.items())
        runner.logger.info(f'AP by views: {table}. The model will use {best}.')
