"""The prediction time of trained models, polygon or not, on their own validation images."""

from collections.abc import Sequence
from pathlib import Path

import torch
from mmdet.registry import DATASETS, MODELS
from mmengine.dataset import pseudo_collate
from torch import nn

from mmcrrs.apis import load_config
from mmcrrs.checkpoints.work_dir import latest_checkpoint
from mmcrrs.compat import load_checkpoint
from mmcrrs.errors import InputError
from mmcrrs.tables import format_table

from .timing import Job, median_seconds, prepare_process

IMAGES = 100


def _job(folder: Path, device: str) -> tuple[Job, int]:
    if not (folder / 'config.py').is_file() or (checkpoint := latest_checkpoint(folder)) is None:
        raise InputError(f"{folder}: expected a run's folder from ablate.py, such as NAME/seed_0")
    cfg = load_config(folder / 'config.py')
    model = MODELS.build(cfg.model).to(device).eval()
    model.load_state_dict(load_checkpoint(checkpoint)['state_dict'])
    nn.Module.to(model, memory_format=torch.channels_last)  # type: ignore[call-overload]
    dataset = DATASETS.build(cfg.val_dataloader.dataset)
    batches = [pseudo_collate([dataset[i]]) for i in range(min(IMAGES, len(dataset)))]

    @torch.no_grad()
    def predict() -> None:
        for batch in batches:
            # A sample keeps its prediction, so give each call fresh ones.
            model.test_step(dict(batch, data_samples=[s.new() for s in batch['data_samples']]))

    return predict, len(batches)


def time_runs(folders: Sequence[str | Path], device: str = 'cpu') -> str:
    """A table of each run's time from one resized image to its final shapes, on one thread."""
    prepare_process()
    jobs, counts = zip(*(_job(Path(folder), device) for folder in folders), strict=True)
    times = [s / n for s, n in zip(median_seconds(list(jobs), 5), counts, strict=True)]
    rows = [
        (str(folder), f'{1e3 * seconds:.1f} ms', f'{seconds / times[0]:.2f}x')
        for folder, seconds in zip(folders, times, strict=True)
    ]
    return format_table(('Run', 'An image', 'Against the first'), rows)
