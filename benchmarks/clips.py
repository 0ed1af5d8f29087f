"""Clips for the benchmarks: a video's frames or synthetic ones, and ways to disturb them."""

import itertools
from collections.abc import Callable, Iterator
from pathlib import Path

import av
import cv2
import numpy as np

from mmcrrs.pixels import read_image

from .data import scene

# BGR frames, each with its time in seconds.
Clip = Iterator[tuple[np.ndarray, float]]
SIZE, FPS = (768, 576), 10


def synthetic(scratch: Path) -> Clip:
    """A scene, over which five upright cut-outs of itself cross without end."""
    still = cv2.resize(read_image(scene(scratch)), SIZE, interpolation=cv2.INTER_AREA)
    for index in itertools.count():
        frame = still.copy()
        for row in range(5):
            x, y = 100 + (130 * row + (3 + row) * index) % 530, 90 + 70 * row
            frame[y : y + 80, x : x + 32] = still[220:300, 200 + 80 * row :][:, :32]
        yield frame, index / FPS


def read(path: Path) -> Clip:
    """A video's frames, at its stated rate."""
    with av.open(str(path)) as file:
        rate = float(file.streams.video[0].average_rate or FPS)
        for index, frame in enumerate(file.decode(video=0)):
            yield frame.to_ndarray(format='bgr24'), index / rate


def _noise(frame: np.ndarray, index: int) -> np.ndarray:
    noise = 6 * np.random.default_rng(index).standard_normal(frame.shape, np.float32)
    return cv2.add(frame, noise, dtype=cv2.CV_8U)


def _flicker(frame: np.ndarray, index: int) -> np.ndarray:
    """Coarse compression, which a brighter and finer key frame breaks."""
    quality, lift = (30, 0) if index % 10 else (90, 3)
    data = cv2.imencode('.jpg', frame, (cv2.IMWRITE_JPEG_QUALITY, quality))[1]
    return cv2.convertScaleAbs(np.asarray(cv2.imdecode(data, cv2.IMREAD_COLOR)), beta=lift)


def _shake(frame: np.ndarray, index: int) -> np.ndarray:
    x, y = np.random.default_rng(index).normal(0, 1, 2)
    shift = np.array([[1, 0, x], [0, 1, y]])
    return cv2.warpAffine(frame, shift, frame.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)


# Each gives a frame as it would be, given its number.
DISTURBANCES: dict[str, Callable[[np.ndarray, int], np.ndarray]] = dict(
    none=lambda frame, _: frame,
    noise=_noise,
    flicker=_flicker,
    shake=_shake,
    dusk=lambda frame, index: cv2.convertScaleAbs(frame, alpha=0.15 + 0.85 * 0.98**index),
    exposure=lambda frame, index: cv2.convertScaleAbs(frame, alpha=(1, 1.4, 0.6)[index // 20 % 3]),
    cuts=lambda frame, index: frame[:, ::-1].copy() if index // 20 % 2 else frame,
)


def disturbed(clip: Clip, name: str) -> Clip:
    """With one of `DISTURBANCES`, or 'still': the first frame again and again."""
    first = None
    for index, (frame, time) in enumerate(clip):
        first = frame if first is None else first
        yield (first if name == 'still' else DISTURBANCES[name](frame, index)), time
