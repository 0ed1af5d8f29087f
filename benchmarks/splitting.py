"""The time and memory of a seeded split: `python -m benchmarks.splitting [IMAGES]`, on Linux."""

import os
import resource
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

from mmcrrs.datasets.grouping import Picture
from mmcrrs.datasets.splits import seeded_split

CLIP = 50


def write_images(folder: Path, count: int) -> list[Picture]:
    """Small synthetic images under random names. Half are in clips, and the rest are unrelated."""
    rng, pictures = np.random.default_rng(0), []
    for index in range(count):
        if index % CLIP == 0 or index >= count // 2:
            scene = cv2.resize(rng.integers(0, 256, (9, 18, 3), np.uint8), (128 + CLIP, 96))
        path = folder / f'{rng.bytes(8).hex()}.jpg'
        cv2.imwrite(str(path), scene[:, index % CLIP :][:, :128])
        pictures.append(Picture(path.name, path))
    return pictures


def main(count: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ['XDG_CACHE_HOME'] = folder  # So that every image is decoded.
        pictures, start = write_images(Path(folder), count), time.process_time()
        sides, summary = seeded_split(pictures, 0.2, 0)
        seconds = time.process_time() - start
    clips = [set(sides[first : first + CLIP]) for first in range(0, count // 2, CLIP)]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(summary)
    print(
        f'{sides.count("val") / count:.1%} in val; {sum(len(c) > 1 for c in clips)} clips divided'
    )
    print(f'{seconds:.0f} s of CPU; at most {peak:.2f} GB, with the imports')


if __name__ == '__main__':
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 50_000)
