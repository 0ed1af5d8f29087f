"""What `tools/train.py` and `tools/test.py` do."""

import copy
import json
import math
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from mmdet.registry import RUNNERS
from mmengine import Config
from mmengine.dist import is_main_process
from mmengine.runner import Runner

from ..checkpoints.work_dir import find_checkpoint, resume_point
from ..compat.checkpoint_loading import read_meta
from ..config.mistakes import naming_mistakes
from ..config.walking import nested_dicts
from ..datasets.wrappers import records
from ..errors import InputError
from ..files import free_path, read_json, write_text
from ..visualization import PolygonVisualizer
from ..weights import is_shipped
from .runner import PolygonRunner

# A run that ends on NaN leaves this file in its folder, with the cause.
DIVERGED = 'diverged.txt'


def build_runner(cfg: Config) -> Runner:
    """The config's runner, which is `PolygonRunner` unless it names another."""
    return RUNNERS.build(cfg) if 'runner_type' in cfg else PolygonRunner.from_cfg(cfg)


def _holds_metrics(path: Path) -> bool:
    """Whether a file is one of ours, whose keys each start with a metric's prefix."""
    with suppress(InputError):
        content = read_json(path)
        return isinstance(content, dict) and all('/' in key for key in content)
    return False


def _save_metrics(metrics: Mapping[str, Any], path: Path) -> None:
    if is_main_process():
        plain = {
            k: None if isinstance(v, float) and math.isnan(v) else v for k, v in metrics.items()
        }
        write_text(
            free_path(path, _holds_metrics),
            json.dumps(plain, indent=1, ensure_ascii=False, default=float) + '\n',
        )


def run_training(cfg: Config, resume: str | bool = False, amp: bool = False) -> dict[str, float]:
    """Train, and return the last validation's metrics, which go to the run's `metrics.json`.

    Args:
        cfg: from `load_config`.
        resume: a checkpoint to resume, or True for the work directory's latest if it has one.
        amp: use mixed precision.
    """
    if amp:
        cfg.optim_wrapper.type = 'AutoAmpOptimWrapper'
    if resume is True or (not resume and cfg.get('resume') and not cfg.get('load_from')):
        # With nothing saved yet, the run starts afresh and keeps its `load_from`.
        resume, cfg.resume = (
            os.fspath(resume_point(cfg.work_dir, cfg.get('load_from')) or ''),
            False,
        )
    if resume:
        cfg.resume, cfg.load_from = True, str(find_checkpoint(resume))
        _take_backbone_shape(cfg)
    elif cfg.get('load_from'):
        cfg.load_from = str(find_checkpoint(cfg.load_from, best=not cfg.get('resume')))
    with naming_mistakes(cfg.filename or 'the config'):
        runner = build_runner(cfg)
        try:
            runner.train()
        except FloatingPointError as error:
            if is_main_process():
                write_text(Path(runner.work_dir, DIVERGED), f'{error}\n')
            raise
    Path(runner.work_dir, DIVERGED).unlink(missing_ok=True)
    if runner.val_loop is None:
        return {}
    scalars = runner.message_hub.log_scalars
    metrics = {
        key.removeprefix('val/'): float(history.current())
        for key, history in scalars.items()
        if key.startswith('val/') and key not in ('val/time', 'val/data_time')
    } or runner.val_loop.run()  # A run resumed from its final save has not been validated yet.
    _save_metrics(metrics, Path(runner.work_dir, 'metrics.json'))
    return metrics


def _take_backbone_shape(cfg: Config) -> None:
    """A checkpoint knows the shape of a backbone that `Downloads`, so this needs no network."""
    backbone = cfg.get('model', {}).get('backbone', {})
    for stored in nested_dicts(read_meta(cfg.load_from).get('mmcrrs', {}).get('model')):
        if 'architecture' in stored and all(
            stored.get(k) == backbone.get(k) for k in ('type', 'name')
        ):
            backbone['architecture'] = backbone.get('architecture') or stored['architecture']


def run_test(
    cfg: Config,
    checkpoint: str | Path,
    show_dir: str | Path | None = None,
    out: str | None = None,
    *,
    views: str | None = None,
    calibration: str | Path | None = None,
    pose: Sequence[float] | None = None,
    fov: float | None = None,
) -> dict[str, float]:
    """Score a checkpoint, and return the metrics, which also go to `test_metrics.json`.

    Args:
        cfg: from `load_config`.
        checkpoint: a file, a URL, a work directory for its latest save, or 'street'. That brings
            its own model, and its classes are matched to the config's by name.
        show_dir: write a picture of each image's predictions here.
        out: pickle the predictions to this `.pkl` file, as MMDetection's `test.py` does.
        views: as for `PolygonInferencer`, and so are `calibration`, `pose` and `fov`. The
            default calibrations are the dataset's.
    """
    cfg = copy.deepcopy(cfg)
    cfg.resume, cfg.load_from = False, str(find_checkpoint(checkpoint))
    _take_backbone_shape(cfg)
    shipped = cfg.load_from if is_shipped(cfg.load_from) else None
    stored = read_meta(cfg.load_from).get('mmcrrs', {}).get('views', 'whole')
    cfg.views = stored
    if shipped or {views or stored, stored} != {'whole'}:
        looking = dict(
            views=views, calibration=calibration and str(calibration), pose=pose, fov=fov
        )
        cfg.test_cfg = dict(type='ViewsTestLoop', shipped=shipped, **looking)
        if shipped:
            cfg.test_cfg.options = list(getattr(cfg, 'options', {}).items())
        cfg.load_from = None if shipped else cfg.load_from
    elif calibration or pose or fov:
        raise InputError(
            '--calibration, --pose and --fov are for --views, which is whole by default'
        )
    if show_dir is not None:
        hook = dict(type='DetVisualizationHook', draw=True, test_out_dir=os.path.abspath(show_dir))
        cfg.merge_from_dict({'default_hooks.visualization': hook})
    if out is not None:
        if not out.endswith(('.pkl', '.pickle')):
            raise InputError(f'--out must end in .pkl, got {out}')
        evaluators = (
            cfg.test_evaluator if isinstance(cfg.test_evaluator, list) else [cfg.test_evaluator]
        )
        cfg.test_evaluator = [*evaluators, dict(type='DumpDetResults', out_file_path=out)]
    with naming_mistakes(cfg.filename or 'the config'):
        runner = build_runner(cfg)
        if show_dir is not None and isinstance(runner.visualizer, PolygonVisualizer):
            images = [record['img_path'] for record in records(runner.test_dataloader.dataset)]
            runner.visualizer.reserve(os.path.abspath(show_dir), images)
        metrics = runner.test()
    _save_metrics(metrics, Path(cfg.work_dir, 'test_metrics.json'))
    return metrics
