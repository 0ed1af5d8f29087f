"""What a person sees of a training run. The log file also has everything that MMEngine says."""

import logging
import os
import shlex
import time
from collections import deque
from pathlib import Path
from typing import Any

import mmengine
from mmengine.hooks import Hook
from mmengine.runner import Runner

from ..checkpoints.work_dir import best_save, last_save
from ..config.pipelines import get_img_scale
from ..datasets.wrappers import leaves, records
from ..models.head import MultiPointYOLOXHead
from .hooks import bare_model, head_of

# Where MMEngine's routine messages come from: the environment, the config, each step and each save.
_ROUTINE = tuple(os.path.join(mmengine.__path__[0], part, '') for part in ('runner', 'hooks'))
SECONDS_A_LINE = 30
CLASSES_SHOWN = 10


class ConsoleFilter(logging.Filter):
    """Keeps routine messages off the console, and while `hushed` all but warnings."""

    hushed = False

    def filter(self, record: logging.LogRecord) -> bool:
        routine = record.pathname.startswith(_ROUTINE) or getattr(record, 'routine', False)
        return record.levelno >= logging.WARNING or not (routine or self.hushed)


def duration(seconds: float) -> str:
    """Such as '40 s', '12 min' or '3 h 5 min'."""
    hours, minutes = divmod(round(seconds / 60), 60)
    if seconds < 100:
        return f'{seconds:.0f} s'
    return f'{hours} h {minutes} min' if hours else f'{minutes} min'


def _summary(runner: Runner) -> str:
    loader, model = runner.train_dataloader, bare_model(runner)
    classes = [str(name) for name in loader.dataset.metainfo['classes']]
    names = ', '.join(classes[:CLASSES_SHOWN]) + (', ...' if classes[CLASSES_SHOWN:] else '')
    lenses = sum('lens' in record for leaf in leaves(loader.dataset) for record in records(leaf))
    parts = [
        type(part).__name__ for name, part in model.named_children() if name != 'data_preprocessor'
    ]
    held = len(runner.val_dataloader.dataset) if runner.val_loop else 0
    weights = sum(p.numel() for p in model.parameters()) / 1e6
    learning = sum(p.numel() for p in model.parameters() if p.requires_grad) / 1e6
    size = get_img_scale(runner.cfg)
    rows = {
        'Data': f'{len(loader.dataset):,} images to train on, {held:,} to validate on'
        + (f'; {lenses:,} of the first have a calibration' if lenses else ''),
        'Classes': f'{len(classes)}: {names}',
        'Model': f'{" + ".join(parts)}, {weights:.1f} M weights of which {learning:.1f} M learn'
        + (f', at {size[0]}x{size[1]} px' if size else ''),
        'Schedule': f'steps {runner.iter + 1:,} to {runner.max_iters:,}, {len(loader):,} an epoch, '
        f'in {runner.world_size} process(es) on {next(model.parameters()).device.type}',
        'Log': os.path.join(runner.log_dir, f'{runner.timestamp}.log'),
    }
    return '\n'.join(['Training', *(f'  {title:<9} {text}' for title, text in rows.items())])


class ConsoleHook(Hook):
    """Prints a summary, progress with the time left, and at the end what to do with the model."""

    priority = 'LOWEST'

    def __init__(self, console: ConsoleFilter) -> None:
        self.console = console
        self._losses: deque[float] = deque(maxlen=50)
        self._start: tuple[float, int] | None = None
        self._last_line = -float('inf')

    def before_train(self, runner: Runner) -> None:
        runner.logger.info(_summary(runner))

    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        now, done, steps = time.monotonic(), runner.iter + 1, len(runner.train_dataloader)
        self._start = self._start or (now, done)  # The first step also compiles kernels.
        if outputs and 'loss' in outputs:
            self._losses.append(outputs['loss'].item())
        if not self._losses or (done % steps and now - self._last_line < SECONDS_A_LINE):
            return
        self._last_line, epochs = now, -(-runner.max_iters // steps)
        line = f'Epoch {(done - 1) // steps + 1}/{epochs}, step {(done - 1) % steps + 1}/{steps}: '
        line += f'loss {sum(self._losses) / len(self._losses):.3f}'
        if self._start[1] < done < runner.max_iters:
            pace = (now - self._start[0]) / (done - self._start[1])
            line += f', about {duration(pace * (runner.max_iters - done))} left'
        runner.logger.info(line)

    def before_val(self, runner: Runner) -> None:
        """Only the last validation shows its whole table."""
        self.console.hushed = self._start is not None and runner.iter < runner.max_iters

    def after_val_epoch(self, runner: Runner, metrics: dict[str, float] | None = None) -> None:
        brief, self.console.hushed = self.console.hushed, False
        main = {key: value for key, value in (metrics or {}).items() if key.endswith('mAP')}
        if brief and main:
            runner.logger.info('Validation: ' + ', '.join(f'{k} {v:.3f}' for k, v in main.items()))

    def after_train(self, runner: Runner) -> None:
        folder, score = Path(runner.work_dir), runner.message_hub.get_info('best_score')
        if runner.rank or not (best := best_save(folder) or last_save(folder)):
            return
        lines = [f'Done. The pictures and the checkpoints are in {runner.work_dir}.']
        lines.append(f'Best checkpoint: {best}' + ('' if score is None else f' (AP {score:.3f})'))
        if isinstance(head_of(runner), MultiPointYOLOXHead):
            lines.append('To find objects in an image, a folder or a video:')
            lines.append(f'  mmcrrs predict {shlex.quote(str(best))} IMAGES --out-dir out')
        runner.logger.info('\n'.join(lines))
