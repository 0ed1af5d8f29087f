"""What reuse saves on a video, and how well its polygons agree with those of single images.

    python -m benchmarks.video my.mp4 --views ceiling

It runs on one thread, and leaves out decoding and drawing. Without a video it makes up a clip.
"""

import argparse
import itertools
import tempfile
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np
import shapely

from mmcrrs.detections import Detections
from mmcrrs.inference.model import Model, load_model
from mmcrrs.inference.predictor import Predictor

from . import clips
from .timing import prepare_process

# The single-image polygons from this score on are the truth.
TRUE_SCORE = 0.4


def agreement(pairs: Iterable[tuple[Detections, Detections]], least_iou: float = 0.75) -> float:
    """COCO's AP of each pair's first against its second's confident polygons, over all classes."""
    hits, objects = [], 0
    for found, single in pairs:
        truth = single[single.scores >= TRUE_SCORE]
        ours, theirs = shapely.polygons(found.polygons)[:, None], shapely.polygons(truth.polygons)
        shared = shapely.area(shapely.intersection(ours, theirs))
        ious = shared / (shapely.area(ours) + shapely.area(theirs) - shared)
        ious *= found.labels[:, None] == truth.labels
        objects += len(truth)
        for score, row in zip(found.scores, ious, strict=True):
            hits.append((score, hit := row.max(initial=0) >= least_iou))
            if hit:
                ious[:, row.argmax()] = 0
    if not objects:
        return float('nan')
    correct = np.cumsum([hit for _, hit in sorted(hits, key=lambda pair: -pair[0])])
    precision = np.maximum.accumulate((correct / np.arange(1, len(correct) + 1))[::-1])[::-1]
    reached = np.searchsorted(correct / objects, np.linspace(0, 1, 101))
    return float(np.append(precision, 0)[reached].mean())


class Outcome(NamedTuple):
    """The mean seconds of a frame after the first, both ways, and their results where both ran."""

    reused: float
    single: float
    pairs: Sequence[tuple[Detections, Detections]]

    def __str__(self) -> str:
        objects = sum((single.scores >= TRUE_SCORE).sum() for _, single in self.pairs)
        return (
            f'{1e3 * self.reused:.1f} ms a frame with reuse and {1e3 * self.single:.1f} ms without '
            f'({self.single / self.reused:.1f}x); AP75 {agreement(self.pairs):.3f} against '
            f'{objects} polygons of {len(self.pairs)} single images'
        )


def compare(model: Model, clip: clips.Clip, every: int, views: str | None = None) -> Outcome:
    """Run a clip with reuse, and each `every`th frame without."""
    predictors = [Predictor(model, views=views, reuse=reuse) for reuse in (True, False)]
    seconds: list[list[float]] = [[], []]
    pairs = []
    for index, (frame, when) in enumerate(clip):
        found = []
        for way in range(1 + (index == 0 or (index + 1) % every == 0)):
            start = time.perf_counter()
            found.append(predictors[way](frame, when).detections)
            seconds[way].append(time.perf_counter() - start)
        if index and len(found) == 2:
            pairs.append((found[0], found[1]))
    return Outcome(fmean(seconds[0][1:]), fmean(seconds[1][1:]), pairs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('video', nargs='?', type=Path)
    parser.add_argument('--model', default='street')
    parser.add_argument('--device', default='cpu')
    parser.add_argument('--views')
    parser.add_argument('--frames', type=int, help='(default: all, or 100 synthetic ones)')
    parser.add_argument('--every', type=int, default=10, help='frames to each single image')
    parser.add_argument(
        '--disturb', nargs='+', default=['none'], choices=[*clips.DISTURBANCES, 'still']
    )
    args = parser.parse_args()
    prepare_process()
    model = load_model(args.model, args.device)
    for name in args.disturb:
        with tempfile.TemporaryDirectory() as scratch:
            clip = clips.read(args.video) if args.video else clips.synthetic(Path(scratch))
            clip = itertools.islice(clip, args.frames or (None if args.video else 100))
            print(f'{name}: {compare(model, clips.disturbed(clip, name), args.every, args.views)}')


if __name__ == '__main__':
    main()
