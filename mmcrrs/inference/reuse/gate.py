"""Which patches of a camera's views must be computed anew.

A view is compared in cells of 4x4 pixels, with each patch as it was when it was last computed. So
slow change adds up until it counts.
"""

from collections.abc import Sequence

import cv2
import numpy as np

CELL, PATCH = 4, 16
# No patch goes longer than this many seconds without being computed.
MAX_AGE = 60.0
# A patch has changed if a cell differs by `MOST` of the picture's brightest level. `LEAST` of it is
# enough if that stands out from the noise, and from the drift of the light in the cells `AROUND`.
LEAST, MOST, AROUND = 0.02, 0.07, (21, 21)
# Noise is up to this many times the upper quartile of the patches' changes, or this many levels.
NOISE_FACTOR, FLOOR = 2.5, 2
# Noise passes that in lone patches, so faint changes count only around this many of 3x3 patches.
COMPANY = 3
# From this share of its patches on, all of a view is redone: the rest has lost its context.
ALL_FROM = 0.5
# After a change in an object or this many patches from it, all its patches are redone once they are
# this many frames old. What was computed beside a person can look like one when they have gone.
NEAR, SETTLE = 2, 3
# If this share of an object has changed, its inside is redone at once: a plain one shows no motion.
MOVING = 0.25
_SIDE = PATCH // CELL


def _patch_maxima(cells: np.ndarray) -> np.ndarray:
    """The largest value in each patch, for each channel."""
    return cv2.dilate(cells, np.ones((_SIDE, _SIDE), np.uint8), anchor=(0, 0))[::_SIDE, ::_SIDE]


def _neighbours(patches: np.ndarray) -> np.ndarray:
    """How many of the 3x3 patches around each are set."""
    counted = patches.view(np.uint8)
    return cv2.boxFilter(counted, -1, (3, 3), normalize=False, borderType=cv2.BORDER_CONSTANT)


class _View:
    """Each patch's cells as they were computed, and the frames since then and since it changed."""

    def __init__(self, cells: np.ndarray) -> None:
        self.cells = cells.copy()
        self.age, self.calm = np.zeros((2, *_patch_maxima(cells).shape[:2]), np.int64)

    def unsettled(self, changed: np.ndarray, boxes: np.ndarray) -> np.ndarray:
        """Count a frame, and give those patches of these objects that are to be redone."""
        self.age += 1
        self.calm = np.where(changed, 0, self.calm + 1)
        patches = np.zeros(changed.shape, bool)
        for x1, y1, x2, y2 in (boxes.clip(0, 1e6) // PATCH).astype(int):
            box = np.s_[y1 : y2 + 1, x1 : x2 + 1]
            near = self.calm[max(y1 - NEAR, 0) : y2 + NEAR + 1, max(x1 - NEAR, 0) : x2 + NEAR + 1]
            patches[box] |= self.age[box] >= max(near.min(initial=self.age.max()) + 1, SETTLE)
            if changed[box].sum() > MOVING * changed[box].size:
                patches[y1 + 1 : y2, x1 + 1 : x2] = True
        return patches

    def renew(self, patches: np.ndarray, cells: np.ndarray) -> None:
        mask = patches.repeat(_SIDE, 0).repeat(_SIDE, 1)[: cells.shape[0], : cells.shape[1]]
        cv2.copyTo(cells, mask.astype(np.uint8), self.cells)
        self.age[patches] = 0


class Gate:
    """Follows one camera's views. It takes for granted that the patches it names are computed.

    Args:
        patchwise: whether the network can redo a part of a view.
    """

    def __init__(self, patchwise: bool) -> None:
        self.patchwise, self.time = patchwise, 0.0
        self.views: list[_View] = []

    def _changed(self, cells: Sequence[np.ndarray]) -> list[np.ndarray]:
        white = np.percentile(_patch_maxima(cells[0][..., 0]), 99)
        least, most = (max(round(share * white), FLOOR) for share in (LEAST, MOST))
        plain, local, noise = [], [], []
        for own, view in zip(cells, self.views, strict=True):
            step = cv2.subtract(own, view.cells, dtype=cv2.CV_16S)
            drift = cv2.blur(step.clip(-most, most), AROUND)
            plain.append(_patch_maxima(np.abs(step)))
            local.append(_patch_maxima(cv2.absdiff(step, drift)))
            # Black corners and padding have no noise, and would make the picture seem to have less.
            flat = ~_patch_maxima(own[..., 0]) == _patch_maxima(~own[..., 0])
            noise.append(local[-1][~flat | plain[-1].any(2)])
        usual = np.percentile(np.concatenate([*noise, np.zeros((1, 3))]), 75, 0)
        threshold = np.maximum(NOISE_FACTOR * usual, least)
        changed = []
        for step, own in zip(plain, local, strict=True):
            strong, faint = (step > most).any(2), (np.minimum(step, own) > threshold).any(2)
            sure = strong | (faint & (_neighbours(faint) >= COMPANY))
            changed.append(strong | (faint & (_neighbours(sure) > 0)))
        return changed

    def _due(self, time: float) -> list[np.ndarray]:
        """For each view, the rows whose turn it is. They take turns, so that no frame gets all."""
        rows = [len(view.age) if self.patchwise else 1 for view in self.views]
        turns = np.arange(sum(rows)) / sum(rows)
        before, now = (np.floor(when / MAX_AGE - turns) for when in (self.time, time))
        return np.split((before != now)[:, None], np.cumsum(rows)[:-1])

    def __call__(
        self, thumbnails: Sequence[np.ndarray], objects: Sequence[np.ndarray], time: float
    ) -> dict[int, np.ndarray]:
        """The patches (rows, columns) to compute, by the number of each view that has any.

        Args:
            thumbnails: each view in BGR, shrunk by `CELL`. The first is the whole frame.
            objects: the boxes (n, 4) of what each view held in the last frame, in its pixels.
            time: in seconds. It may not fall.
        """
        cells = [cv2.cvtColor(own, cv2.COLOR_BGR2YCrCb) for own in thumbnails]
        if not self.views:
            self.views, self.time = [_View(own) for own in cells], time
            return {n: np.ones(view.age.shape, bool) for n, view in enumerate(self.views)}
        chosen = {}
        steps = zip(self.views, self._changed(cells), self._due(time), strict=True)
        for number, (view, changed, due) in enumerate(steps):
            patches = changed | due | view.unsettled(changed, objects[number])
            if patches.any():
                patches |= not self.patchwise or patches.mean() >= ALL_FROM
                view.renew(patches, cells[number])
                chosen[number] = patches
        self.time = time
        return chosen
