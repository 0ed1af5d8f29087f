"""Splitting a set that is all one clip: its end is for validation, after an unused gap."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..likeness import SIDE, UNMOVED, in_steps
from .grouping import Album, Links, Signatures, collect

GAP_SHARE, MAX_GAP = 0.05, 50
# Frames this near to one that a model was trained on are not scored.
_MARGIN = 5
# Likenesses, once what the whole clip has in common is taken away. A copy reaches the first and
# most copies the second. Another moment can too, but seldom many of them in a row.
_SIMILAR, _SAME = 0.6, 0.85
_ROW = 9
# A step from frame to frame is a jump if it is this many times a large usual one.
_JUMP = 2
# Fewer frames than this cannot show whether their names are in order.
_LEAST_TO_JUDGE = 10


class Cut(NamedTuple):
    """The pictures for validation, those left unused, and whether names gave the order in time."""

    val: list[int]
    gap: list[int]
    in_order: bool


def _facing_one_way(album: Album, frames: list[int]) -> np.ndarray:
    """The frames' fingerprints, mirrored where that makes them more like the first."""
    grids = [album.looks[frame].fingerprint for frame in frames]
    cells = np.array([np.zeros((SIDE, SIDE), 'f') if g is None else in_steps(g) for g in grids])
    mirrored = np.tensordot(cells, cells[0] - cells[0, :, ::-1]) < 0
    cells[mirrored] = cells[mirrored, :, ::-1]
    return cells


def _light_change(cells: np.ndarray) -> list[int]:
    """The frames at which the whole picture jumps, as where brightened copies begin."""
    steps = np.median(np.abs(np.diff(cells, axis=0)), (1, 2))
    return (np.flatnonzero(steps > _JUMP * np.quantile(steps, 0.9) + 0.01) + 1).tolist()


def _changes(cells: np.ndarray, starts: Sequence[int] = ()) -> np.ndarray:
    """Unit rows: each frame less the mean of its stretch, where stretches have these `starts`."""
    parts = np.split(cells.reshape(len(cells), -1), starts)
    rows = np.concatenate([part - part.mean(0) for part in parts])
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-6)


def _in_order(changes: np.ndarray, count: int) -> bool:
    """Whether neighbours in name order look more alike than chance would make them."""
    if count < _LEAST_TO_JUDGE:
        return True
    sample = changes[:: 1 + count // 300]
    chance = (sample @ sample.T)[np.triu_indices(len(sample), 1)]
    neighbours = (changes[:-1] * changes[1:]).sum(1)
    return bool(neighbours.mean() - chance.mean() > 4 * chance.std() / math.sqrt(count))


def _moments(changes: Sequence[np.ndarray], count: int) -> list[list[int]]:
    """Each frame with those that repeat it under a later name, such as its copies.

    Two frames are as alike as any of the `changes` makes them.
    """
    best, source = np.zeros(count), np.arange(count)
    for first in range(0, count, 64):
        block = np.max([own[first : first + 64] @ own[: first + 64].T for own in changes], 0)
        for frame, likeness in enumerate(block, first):
            # The frames just before it look like it only because little time has passed.
            if (unlike := np.flatnonzero(likeness[:frame] < _SIMILAR)).size:
                source[frame] = likeness[: unlike[-1] + 1].argmax()
                best[frame] = likeness[source[frame]]
    around = np.median(sliding_window_view(np.pad(best, _ROW // 2, 'reflect'), _ROW), 1)
    links = Links(np.arange(count))
    for frame in np.flatnonzero((best > _SIMILAR) & (np.maximum(best, around) > _SAME)).tolist():
        links.join([source[frame], frame])
    return list(collect((label, frame) for frame, label in enumerate(links.labels.tolist())))


def _by_look(changes: Signatures, count: int) -> list[list[int]]:
    """An order that grows backwards by the likest frame each time, so that copies are adjacent."""
    taken, best = [0], np.full(count, -1.0)
    while len(taken) < count:
        best = np.maximum(best, changes.among(slice(taken[-1], taken[-1] + 1), slice(None))[0])
        best[taken[-1]] = np.inf
        taken.append(int(np.where(np.isinf(best), -np.inf, best).argmax()))
    return [[frame] for frame in reversed(taken)]


def _within(marked: np.ndarray, reach: int) -> np.ndarray:
    return np.convolve(marked, np.ones(2 * reach + 1))[reach : reach + len(marked)] > 0


def cut_clip(album: Album, members: list[int], ratio: float, trained: np.ndarray) -> Cut | None:
    """None if all the members are one picture.

    `trained` says of each picture in the album whether it must not be for validation.
    """
    files = sorted(collect((album.copies.labels[i], i) for i in members), key=min)
    frames = [album.senior(own) for own in files]
    cells = _facing_one_way(album, frames)
    if len(frames) < 2 or (cells.any() and np.abs(cells - cells[0]).max() <= UNMOVED):
        return None
    in_order = not cells.any() or _in_order(_changes(cells), len(frames))
    if in_order:
        order = _moments([_changes(cells), _changes(cells, _light_change(cells))], len(frames))
    else:
        signatures = album.cells[frames].astype(np.float32)
        order = _by_look(Signatures(signatures - signatures.mean(0)), len(frames))
    moments = [[index for frame in moment for index in files[frame]] for moment in order]
    count = len(moments)
    wanted = min(max(1, round(ratio * count)), count - 1)
    gap = min(math.ceil(GAP_SHARE * count), MAX_GAP, (count - wanted) // 3)
    folders = [album.folders[moment[0]] for moment in moments]
    # How many frames follow each change of folder, where that is a fair share.
    ends = [count - at for at in range(1, count) if in_order and folders[at] != folders[at - 1]]
    if ends := [size for size in ends if ratio / 2 <= size / count <= (1 + ratio) / 2]:
        wanted, gap = min(ends, key=lambda size: abs(size - ratio * count)), 0
    known = np.array([trained[moment].any() for moment in moments])
    held = np.zeros(count, bool)
    held[np.flatnonzero(~_within(known, min(gap, _MARGIN)))[-wanted:]] = True
    unused = _within(held, gap) & ~held & ~known
    val, between = (
        [i for at in np.flatnonzero(own) for i in moments[at]] for own in (held, unused)
    )
    return Cut(val, between, in_order)
