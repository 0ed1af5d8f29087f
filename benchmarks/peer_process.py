"""Ultralytics' side of a benchmark. It runs in that tool's own environment, without mmcrrs.

Arguments: a job's name and its own arguments. Each line on stdin runs the job once, and is answered
with a line on stdout.
"""

import itertools
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import torch

MODEL = 'yolo26s-seg.yaml'  # With random weights, so it detects nothing and draws no mask.


def samples(folder: str, count: str, cache: str) -> Callable[[], object]:
    """Training samples at the default settings, from a YOLO folder with 8 classes."""
    from ultralytics.cfg import get_cfg
    from ultralytics.data import build_yolo_dataset

    cfg = get_cfg(overrides=dict(task='segment', cache=cache or False))
    data = dict(names=dict(enumerate('abcdefgh')), nc=8, channels=3)
    dataset = build_yolo_dataset(cfg, folder, cfg.batch, data)
    indices = itertools.cycle(range(len(dataset)))
    return lambda: [dataset[next(indices)] for _ in range(int(count))]


def frame(path: str) -> Callable[[], object]:
    """Prediction on a decoded frame, at the default settings."""
    from ultralytics import YOLO

    model, image = YOLO(MODEL), cv2.imread(path)
    return lambda: model.predict(image, device='cpu', verbose=False)


def exported(folder: str, height: str, width: str, count: str) -> Callable[[], object]:
    """The peer at its best: only the network, in OpenVINO, at that library's default precision."""
    import openvino
    from ultralytics import YOLO

    os.chdir(folder)
    size = int(height), int(width)
    (graph,) = Path(YOLO(MODEL).export(format='openvino', imgsz=size)).glob('*.xml')
    network = openvino.Core().compile_model(graph, 'CPU', {'INFERENCE_NUM_THREADS': 1})
    image = torch.rand(1, 3, *size).numpy()
    return lambda: [
        network(image, share_inputs=True, share_outputs=True) for _ in range(int(count))
    ]


def main() -> None:
    answers = os.fdopen(os.dup(1), 'w')
    os.dup2(2, 1)  # Its own messages go to stderr.
    jobs: dict[str, Any] = dict(samples=samples, frame=frame, exported=exported)
    job = jobs[sys.argv[1]](*sys.argv[2:])
    for _ in sys.stdin:
        torch.set_num_threads(1)
        cv2.setNumThreads(1)
        job()
        print(file=answers, flush=True)


if __name__ == '__main__':
    main()
