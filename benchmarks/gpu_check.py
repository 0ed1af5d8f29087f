"""Try every path that a GPU takes, and write one report. Without a GPU, all runs on the CPU."""

import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import fmean, median

import torch
from mmengine.device import get_device

from mmcrrs import PolygonInferencer
from mmcrrs.apis import load_config, run_training
from mmcrrs.data_tools.synthetic import write_dataset
from mmcrrs.files import write_text
from mmcrrs.geometry import polygon_iou
from mmcrrs.geometry.overlap_choice import edge_sums
from mmcrrs.inference.model import load_model
from mmcrrs.pixels import read_image
from mmcrrs.tables import format_table

from . import clips
from .models import training_step
from .timing import median_seconds
from .video import agreement, compare

ROOT = Path(__file__).resolve().parents[1]
PARITY_TESTS = ('geometry/test_overlap.py', 'geometry/test_fused.py', 'test_gpu_parity.py')
CONFIGS = ('yolox_s_crrs.py', 'yolox_s_crrs_plus.py', 'dinov2_s_crrs.py')


class Check:
    """Each step returns a sentence on what it found, or raises. A CPU gets less of each."""

    def __init__(self, scratch: Path) -> None:
        self.scratch, self.device = scratch, get_device()
        amounts = (40, 320, 2, 3) if self.device == 'cpu' else (240, 1280, 16, 9)
        self.images, self.width, self.batch, self.epochs = amounts

    def parity(self) -> str:
        command = [sys.executable, '-m', 'pytest', '-q', '--tb=short', *PARITY_TESTS]
        done = subprocess.run(command, cwd=ROOT / 'tests', capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(done.stdout[-6000:] + done.stderr[-2000:])
        return done.stdout.splitlines()[-1]

    def kernels(self) -> str:
        if self.device == 'cpu':
            return 'Numba, on the CPU'
        if 'triton' not in edge_sums(torch.zeros(1, device=self.device)).__name__:
            raise RuntimeError('IoU runs in plain torch: the warning in the output says why')
        return 'Triton, which has passed its own check'

    def scenes(self) -> str:
        write_dataset(self.scratch / 'data', images=self.images, width=self.width)
        return f'{self.images}, {self.width} px wide'

    def train(self, name: str) -> str:
        options: dict[str, object] = {
            'data_source.val_ratio': 0.2,
            'default_hooks.logger.interval': 1,
            'log_processor.window_size': 1,
            'randomness.seed': 0,
        }
        if self.device == 'cpu':
            options |= {'img_scale': (320, 256), 'train_dataloader.batch_size': 4}
            options |= {'pipeline_steps.ObjectCrop.crop_size': (192, 192)} if 'dino' in name else {}
        folder = self.scratch / name
        cfg = load_config(
            name, options, work_dir=folder, data_root=self.scratch / 'data', max_epochs=self.epochs
        )
        score = run_training(cfg, amp=True)['polygon/mAP']
        lines = map(json.loads, next(folder.rglob('scalars.json')).read_text().splitlines())
        steps = [line for line in lines if 'loss' in line]
        first, last = (steps[: len(steps) // 3], steps[-len(steps) // 3 :])
        before, after = (fmean(step['loss'] for step in third) for third in (first, last))
        if not after < before:
            raise RuntimeError(f'the loss went from {before:.3g} to {after:.3g}')
        seconds, waiting = (median(step[key] for step in last) for key in ('time', 'data_time'))
        return (
            f'loss {before:.3g} to {after:.3g}, AP {score:.3f}; a step takes '
            f'{1e3 * seconds:.0f} ms, and waits {1e3 * waiting:.0f} ms for data'
        )

    def predict(self) -> str:
        image = read_image(min((self.scratch / 'data/rgb_images').iterdir()))
        own = PolygonInferencer('street', self.device, views='tiles')
        plain = PolygonInferencer('street', 'cpu', views='tiles', precision='float32')
        found, expected = (
            torch.tensor(way(image, score_thr=least)['predictions'][0]['polygons'])
            for way, least in ((own, 0.1), (plain, 0.3))
        )
        # Rounding can settle a near-tie between two views otherwise, so the worst is only shown.
        ious = polygon_iou(expected, found).amax(1)
        met = (
            f"the CPU's {len(ious)} float32 polygons are met with a median IoU of "
            f'{ious.median():.3f}, and at worst {ious.min():.2f}'
        )
        if not ious.median() > 0.95:
            raise RuntimeError(met)
        return f'{1e3 * median_seconds([lambda: own(image)], 5)[0]:.0f} ms a frame; {met}'

    def reuse(self) -> str:
        """In the whole frame of the moving clip a GPU can keep nothing, so that shows the cost."""
        model, found = load_model('street', self.device), []
        count, every = (24, 3) if self.device == 'cpu' else (320, 2)
        for name in ('none', 'still'):
            clip = itertools.islice(clips.disturbed(clips.synthetic(self.scratch), name), count)
            outcome = compare(model, clip, every, 'whole')
            found.append(f'{"Moving" if name == "none" else "Still"}: {outcome}')
            limit = 0.5 if name == 'still' else 1.05
            if outcome.reused > limit * outcome.single or not agreement(outcome.pairs) >= 0.95:
                raise RuntimeError(found[-1])
        return '. '.join(found)

    def step(self) -> str:
        names = {'yolox': 'box YOLOX-s', 'ours': "the paper's", 'plus': 'plus'}
        jobs = [training_step(name, self.device, self.batch) for name in names]
        times = zip(
            names.values(), median_seconds(jobs, 3 if self.device == 'cpu' else 20), strict=True
        )
        return f'batch {self.batch}: ' + ', '.join(f'{name} {1e3 * s:.0f} ms' for name, s in times)

    def steps(self) -> dict[str, Callable[[], str]]:
        return {
            'Parity tests': self.parity,
            'Polygon IoU': self.kernels,
            'Synthetic scenes': self.scenes,
            **{f'AMP training of {name}': partial(self.train, name) for name in CONFIGS},
            'Prediction with street, in tiles': self.predict,
            'Video with street, with and without reuse': self.reuse,
            'Forward and backward with AMP': self.step,
        }


def run_check(report: Path) -> bool:
    """Run every step, whatever fails, and say whether all passed."""
    rows, failures = [], []
    with tempfile.TemporaryDirectory() as scratch:
        check = Check(Path(scratch))
        name = (
            torch.cuda.get_device_name() if check.device == 'cuda' else 'the CPU: no GPU was used'
        )
        heading = f'# GPU check\n\nOn {name}. {os.cpu_count()} cores, torch {torch.__version__}.'
        for title, step in check.steps().items():
            start = time.perf_counter()
            try:
                outcome = 'passed', step()
            except Exception:
                outcome = 'FAILED', 'see below'
                failures.append(f'## {title}\n\n```text\n{traceback.format_exc()}```')
            rows.append((title, f'{time.perf_counter() - start:.0f} s', *outcome))
            table = format_table(('Step', 'Time', 'Outcome', 'Found'), rows)
            write_text(report, text := '\n\n'.join([heading, table, *failures]) + '\n')
    print(f'{text}\nThis report is in {report}.')
    return not failures


if __name__ == '__main__':
    sys.exit(not run_check(Path('work_dirs/gpu_check.md')))
