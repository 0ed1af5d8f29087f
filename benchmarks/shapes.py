"""Seeded, synthetic shapes for the benchmarks."""

import numpy as np

from mmcrrs.geometry import ray_directions

WIDTH, HEIGHT = 1280, 966
NUM_CLASSES = 8


def random_stars(
    rng: np.random.Generator, count: int, frame: tuple[int, int], num_rays: int = 24
) -> np.ndarray:
    """Lumpy ellipses (count, 2 + N) all over a frame, 3% to 15% of its width across."""
    axes = frame[0] * np.exp(rng.uniform(np.log(0.015), np.log(0.075), (count, 1, 1)))
    axes = axes * rng.uniform(0.7, 1.4, (count, 1, 2))
    radii = 1 / np.linalg.norm(ray_directions(num_rays) / axes, axis=2)
    centres = rng.uniform(0.03, 0.97, (count, 2)) * frame
    return np.hstack([centres, radii * rng.uniform(0.8, 1.2, radii.shape)])


def perturbed(rng: np.random.Generator, stars: np.ndarray, amount: float) -> np.ndarray:
    """The stars as a detector might give them: moved and reshaped by a share of their size."""
    radii = stars[:, 2:]
    shift = rng.normal(0, amount, (len(stars), 2)) * radii.mean(1, keepdims=True)
    return np.hstack([stars[:, :2] + shift, radii * np.exp(rng.normal(0, amount, radii.shape))])
