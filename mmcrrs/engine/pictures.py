"""The pictures that a run leaves in its folder."""

import math
import os
import time
from pathlib import Path
from typing import Any

import numpy as np
from mmdet.structures import DetDataSample
from mmengine.hooks import Hook
from mmengine.runner import Runner

from ..files import free_path
from ..visualization.picture_files import is_picture, write_picture
from ..visualization.training import draw_curves, draw_validation
from ..visualization.visualizer import DRAWN_SCORE

LOSS_POINTS = 200
SHEET_IMAGES = 12
SECONDS_A_DRAWING = 120
_SCORES = ('mAP', 'mAP_50', 'mAP_75')


def _write(path: Path, picture: np.ndarray) -> None:
    write_picture(free_path(path, is_picture), picture)


def _for_the_sheet(sample: DetDataSample) -> DetDataSample:
    kept, pred = DetDataSample(metainfo=sample.metainfo), sample.pred_instances
    kept.pred_instances = pred[pred.scores >= DRAWN_SCORE].cpu()
    kept.pred_instances.pop('masks', None)
    return kept


class PicturesHook(Hook):
    """Draws `curves.png` and `validation.jpg` now and then, and at the end. A resume goes on."""

    def __init__(self) -> None:
        self.curves: dict[str, dict[str, list[list[float]]]] = dict(losses={}, scores={})
        self._window: list[dict[str, float]] = []
        self._samples: list[DetDataSample] = []
        self._seen = 0
        self._drawn: float | None = None  # When, once training has begun.

    def before_train(self, runner: Runner) -> None:
        self._drawn = time.monotonic()

    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        if outputs:
            self._window.append({k: v.item() for k, v in outputs.items() if 'loss' in k})
        due = self.every_n_train_iters(runner, math.ceil(runner.max_iters / LOSS_POINTS))
        if self._window and (due or self.is_last_train_iter(runner)):
            epoch = (runner.iter + 1) / len(runner.train_dataloader)
            for name in self._window[-1]:
                mean = float(np.mean([step[name] for step in self._window if name in step]))
                self.curves['losses'].setdefault(name, []).append([epoch, mean])
            self._window = []

    def before_val(self, runner: Runner) -> None:
        self._samples, self._seen = [], 0

    def after_val_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        every = math.ceil(len(runner.val_dataloader.dataset) / runner.world_size / SHEET_IMAGES)
        for sample in outputs:
            is_drawable = 'pred_instances' in sample and os.path.isfile(
                sample.get('img_path') or ''
            )
            if self._seen % every == 0 and is_drawable:
                self._samples.append(_for_the_sheet(sample))
            self._seen += 1

    def after_val_epoch(self, runner: Runner, metrics: dict[str, float] | None = None) -> None:
        if self._drawn is None:
            return
        for name, value in (metrics or {}).items():
            if name.endswith(_SCORES) and '/class/' not in name:
                point = [runner.iter / len(runner.train_dataloader), float(value)]
                self.curves['scores'].setdefault(name, []).append(point)
        if time.monotonic() - self._drawn > SECONDS_A_DRAWING and runner.iter < runner.max_iters:
            self.after_train(runner)

    def after_train(self, runner: Runner) -> None:
        self._drawn = time.monotonic()
        if runner.rank or not self.curves['losses']:
            return
        _write(Path(runner.work_dir, 'curves.png'), draw_curves(**self.curves))
        if self._samples:
            meta, depth = runner.val_dataloader.dataset.metainfo, runner.visualizer.bit_depth
            _write(
                Path(runner.work_dir, 'validation.jpg'), draw_validation(self._samples, meta, depth)
            )

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict[str, Any]) -> None:
        checkpoint['curves'] = self.curves

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict[str, Any]) -> None:
        if runner._resume:
            self.curves = checkpoint.get('curves', self.curves)
