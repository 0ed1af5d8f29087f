"""The rows of the benchmark, their targets, and the tables."""

import os
import platform
import sys
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch
from rich.console import Console

from mmcrrs.cameras.layouts import MODES
from mmcrrs.errors import require_choice
from mmcrrs.tables import format_table

from . import peer
from .commands import IMAGES, time_commands
from .data import opening_contest, pipeline_contest
from .frames import street_contest
from .models import loss_contest, prediction_contest
from .overlap import iou_contest
from .scoring import scoring_contest
from .timing import Contest, median_seconds, peak_megabytes, prepare_process
from .traffic import count_traffic

# Builds a contest, given the device and a scratch folder.
Setup = Callable[[str, Path], Contest]


class Row(NamedTuple):
    """`limit` is the most that our time may be, as a multiple of the peer's."""

    work: str
    peer: str
    limit: float
    setup: Setup


def _street(_: str, scratch: Path, views: str) -> Contest:
    return street_contest(scratch, views)


COMPARISONS = {
    'iou': Row('IoU, a pair', 'Shapely', 1 / 40, lambda d, _: iou_contest(d, backward=False)),
    'iou-backward': Row(
        'IoU and backward, a pair',
        'Shapely, forward',
        1 / 10,
        lambda d, _: iou_contest(d, backward=True),
    ),
    'loss': Row(
        'Assignment, loss and backward, an image', 'YOLOXHead', 1 / 2, lambda d, _: loss_contest(d)
    ),
    'pipeline': Row(
        "A sample of the paper's pipeline",
        'decoding a PNG',
        1 / 2.5,
        lambda _, s: pipeline_contest(s, 'yolox_s_crrs.py'),
    ),
    'mosaic': Row(
        'A mosaic sample',
        'decoding a PNG',
        0.35,
        lambda _, s: pipeline_contest(s, 'yolox_s_crrs_plus.py', objects=8),
    ),
    'predict': Row(
        'Prediction, an image', 'YOLOX-s', 1.05, lambda d, _: prediction_contest(d, 'yolox')
    ),
    'predict-masks': Row(
        'Prediction, an image', 'RTMDet-Ins-s', 1 / 6, lambda d, _: prediction_contest(d, 'rtmdet')
    ),
    'predict-plus': Row(
        'Prediction with the plus recipe',
        "the paper's",
        1.1,
        lambda d, _: prediction_contest(d, 'ours', 'plus'),
    ),
    'score': Row('Scoring, an image', 'pycocotools', 1 / 3, lambda *_: scoring_contest()),
    'open': Row('Opening the data, a file', 'json.load', 2, lambda _, s: opening_contest(s)),
    'open-no-gc': Row(
        'Opening the data, a file',
        'json.load, no GC',
        2,
        lambda _, s: opening_contest(s, pause_peer=True),
    ),
    **{
        f'street-{mode}': Row(
            f'street, {mode}', 'float32 network', 1 / 2, partial(_street, views=mode)
        )
        for mode in MODES
    },
}
_EXPORT = 'YOLO26s-seg, OpenVINO'
# These run only where `peer.VARIABLE` says where Ultralytics is.
WITH_ULTRALYTICS = {
    'peer-mosaic': Row(
        'A mosaic sample', 'Ultralytics', 1 / 4, lambda _, s: peer.samples_contest(s, True)
    ),
    'peer-ram': Row(
        'A mosaic sample', 'its RAM cache', 1, lambda _, s: peer.samples_contest(s, True, 'ram')
    ),
    'peer-uncached': Row(
        'A mosaic sample, not cached', 'Ultralytics', 1, lambda _, s: peer.samples_contest(s, False)
    ),
    'peer-frame': Row('A frame', 'YOLO26s-seg', 1 / 2, lambda _, s: peer.frame_contest(s, 'auto')),
    'peer-float32': Row(
        'A frame in float32', 'YOLO26s-seg', 1, lambda _, s: peer.frame_contest(s, 'float32')
    ),
    'peer-openvino': Row('A frame', _EXPORT, 1, lambda _, s: peer.openvino_contest(s)),
    'peer-street': Row('street, a photo', _EXPORT, 1, lambda _, s: peer.street_contest(s, False)),
    'peer-video': Row('street, video', _EXPORT, 1 / 2, lambda _, s: peer.street_contest(s, True)),
    'peer-start': Row(
        'The command, in tiles', 'yolo predict', 1, lambda _, s: peer.start_contest(s, 'auto')
    ),
    'peer-start-whole': Row(
        'The command, one view', 'yolo predict', 1, lambda _, s: peer.start_contest(s, 'whole')
    ),
}

# Builds a contest, given the device, a scratch folder and how many times the usual load to give it.
GROWTH: dict[str, Callable[[str, Path, int], Contest]] = {
    'Loss: 60 objects an image': lambda d, _, k: loss_contest(d, objects=60 * k),
    'Loss: 8 images': lambda d, _, k: loss_contest(d, images=8 * k),
    'Pipeline: 16 objects an image': lambda _, s, k: pipeline_contest(
        s, 'yolox_s_crrs_plus.py', 16 * k
    ),
    'Scoring: 16 objects and 100 detections an image': lambda _, s, k: scoring_contest(
        250, 16 * k, 100 * k
    ),
    'Scoring: 1,000 images': lambda _, s, k: scoring_contest(1000 * k),
    'Opening: 16 objects an image': lambda _, s, k: opening_contest(s, 300, 16 * k),
    'Opening: 823 files': lambda _, s, k: opening_contest(s, 823 * k),
}
ROWS = (*COMPARISONS, *WITH_ULTRALYTICS, 'growth', 'traffic', 'commands')


def _duration(seconds: float) -> str:
    unit, scale = ('s', 1) if seconds >= 1 else ('ms', 1e3) if seconds >= 1e-3 else ('µs', 1e6)
    return f'{seconds * scale:.3g} {unit}'


def compare(row: Row, contest: Contest) -> list[str]:
    """One line of the table, measured."""
    ours, theirs = median_seconds([contest.ours, contest.peer], contest.rounds)
    if row.limit < 1:
        ratio, target = f'{theirs / ours:.1f}x faster', f'≥ {1 / row.limit:.3g}x'
    else:
        ratio, target = f'{ours / theirs:.2f}x its time', f'≤ {row.limit:g}x'
    times = [_duration(seconds / contest.units) for seconds in (ours, theirs)]
    verdict = 'met' if ours <= row.limit * theirs else 'MISSED'
    return [row.work, times[0], row.peer, times[1], ratio, target, verdict]


def _growth(name: str, device: str, scratch: Path) -> list[str]:
    jobs = [GROWTH[name](device, scratch, factor).ours for factor in (1, 10)]
    small, large = median_seconds(jobs, 1)
    peaks = ['n/a' if (mb := peak_megabytes(job)) is None else f'{mb:.0f} MB' for job in jobs]
    return [name, _duration(small), _duration(large), f'{large / small:.1f}x', *peaks]


def _machine(device: str) -> str:
    compiled = hasattr(sys.modules['mmcv._ext'], '__file__')
    return (
        f'{torch.cuda.get_device_name(device) if device != "cpu" else platform.machine()}, '
        f'1 thread of {os.cpu_count()}, Python {platform.python_version()}, '
        f'torch {torch.__version__}, '
        + ('compiled mmcv' if compiled else "mmcv-lite (the peers' NMS is this project's stand-in)")
    )


def run_benchmarks(
    names: Sequence[str] = (), device: str = 'cpu', video: Path | None = None
) -> str:
    """Measure the named rows on one thread, with synthetic inputs, and return the tables.

    The default is every comparison that can run here, and `growth`. `peer-video` can take a
    video of your own.
    """
    names = names or [
        *COMPARISONS,
        *(WITH_ULTRALYTICS if peer.VARIABLE in os.environ else ()),
        'growth',
    ]
    for name in names:
        require_choice('a row', name, ROWS)
    prepare_process()
    sections, progress = [_machine(device)], Console(stderr=True)
    with tempfile.TemporaryDirectory() as folder:
        lines = []
        for name, row in (COMPARISONS | WITH_ULTRALYTICS).items():
            if name in names:
                progress.print(f'Measuring {name}')
                if video and name == 'peer-video':
                    contest = peer.street_contest(Path(folder), True, video)
                else:
                    contest = row.setup(device, Path(folder))
                lines.append(compare(row, contest))
        if lines:
            sections.append(
                format_table(('Work', 'mmcrrs', 'Peer', 'Its time', 'Ratio', 'Target', ''), lines)
            )
        if 'growth' in names:
            progress.print('Measuring growth')
            header = ('Load', 'Time', 'At 10x', 'Ratio', 'Peak memory', 'At 10x')
            sections.append(
                format_table(header, [_growth(n, device, Path(folder)) for n in GROWTH])
            )
        if 'traffic' in names:
            parts = ('IoU on a GPU', 'Pairs measured', 'Assignment', 'Losses and backward')
            sections.append(format_table(parts, count_traffic()))
        if 'commands' in names:
            progress.print('Measuring commands')
            columns = ('Tool', f'{IMAGES} images', 'Memory', 'At 10x', 'Memory')
            sections.append(format_table(columns, time_commands(Path(folder))))
    return '\n\n'.join(sections)
