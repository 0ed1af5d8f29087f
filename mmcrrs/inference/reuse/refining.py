"""A `ContourRefiner` that redoes only the rings under which something has changed."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor

from ...geometry import star_to_polygon
from ...models.postprocess import Decoded
from ...models.refiners.contour import MIN_RADIUS, STOPS, ContourRefiner
from .maps import KeptMap


class KeptRings:
    """One picture's refined priors, for a refiner that reads the neck's finest map."""

    def __init__(self, refiner: ContourRefiner) -> None:
        self.refiner = refiner
        self.priors = np.zeros(0, int)
        self.stars = torch.zeros(0, 1)
        self.rings, self.quality = torch.zeros(0, refiner.vertices, 2), torch.zeros(0)
        self.reach = np.zeros((0, 4))

    @staticmethod
    def _reach(stars: Tensor, history: Sequence[Tensor]) -> np.ndarray:
        """Boxes (n, 4) around all the points at which the refiner has read."""
        points = torch.cat([stars[:, None, :2], star_to_polygon(stars), *history[:-1]], 1)
        low, high = points.amin(1), points.amax(1)
        # Points in a box are on average at most half its diagonal from their mean.
        radius = ((high - low).norm(dim=1, keepdim=True) / 2).clamp(min=MIN_RADIUS)
        margin = max(map(abs, STOPS)) * radius
        return torch.cat([low - margin, high + margin], 1).numpy()

    def _touched(self, changed: np.ndarray) -> np.ndarray:
        """Whether any cell of the finest map that each ring has read has changed."""
        sums, last = cv2.integral(changed.view(np.uint8)), np.subtract(changed.shape[::-1], 1)
        cells = self.reach.reshape(-1, 2, 2) / (self.refiner.stride / 2) + [[-1], [1]]
        corners = cells.clip(0, last).astype(int)
        (x1, y1), (x2, y2) = corners[:, 0].T, corners[:, 1].T + 1
        return sums[y2, x2] - sums[y1, x2] - sums[y2, x1] + sums[y1, x1] > 0

    def __call__(
        self, maps: Sequence[KeptMap], stars: Tensor, scores: Tensor, labels: Tensor
    ) -> Decoded:
        """The priors that stand out, from what the head gives for a batch of one picture."""
        tensors = [own.tensor for own in maps]
        scores = self.refiner.peak_scores(tensors, scores)[0]
        priors = np.flatnonzero(scores.numpy())
        stars = stars[0, priors]
        _, new, old = np.intersect1d(priors, self.priors, True, True)
        same = (stars[new] == self.stars[old]).all(1).numpy() & ~self._touched(
            maps[-1].change.mask
        )[old]
        new, old = new[same], old[same]
        rings, quality = torch.empty(len(priors), *self.rings.shape[1:]), torch.empty(len(priors))
        reach = np.empty((len(priors), 4))
        rings[new], quality[new], reach[new] = self.rings[old], self.quality[old], self.reach[old]
        if len(rest := np.setdiff1d(np.arange(len(priors)), new)):
            image = torch.zeros(len(rest), dtype=torch.long)
            history, logits = self.refiner.refine(tensors, stars[rest], image)
            rings[rest], quality[rest] = history[-1], logits.sigmoid()
            reach[rest] = self._reach(stars[rest], history)
        self.priors, self.stars, self.reach = priors, stars, reach
        self.rings, self.quality = rings, quality
        return Decoded(rings, stars, scores[priors] * quality, labels[0, priors])
