"""Splitting a set that is all one clip: its end is for validation, after an unused gap."""

import math
import re
from collections import defaultdict

import numpy as np

from .grouping import Album, Links, Signatures, collect

GAP_SHARE, MAX_GAP = 0.05, 50
# Frames this near to one that a model was trained on are not scored.
_MARGIN = 5
# The likeness of a frame and its copy, once what the whole clip has in common is taken away.
_SAME_MOMENT = 0.5


def _moments(album: Album, members: list[int], changes: Signatures) -> list[list[int]]:
    """Each frame with its copies, which `aug/7.jpg` and `aug_7.jpg` would put elsewhere in time."""
    links = Links(album.copies.labels)
    namesakes = defaultdict(list)
    for index in members:
        namesakes[album.stems[index]].append(index)
    first = {stem: album.senior(own) for stem, own in namesakes.items()}
    pairs = defaultdict(list)  # By what the one name has more than the other.
    for index in members:
        stem = album.stems[index]
        for start in (0, *(gap.end() for gap in re.finditer(r'[ _.-]+', stem))):
            if (other := first.get(stem[start:], index)) != index:
                pairs[album.folders[index], stem[:start]].append([index, other])
    for own in pairs.values():
        if np.median(changes.paired(*np.transpose(own).tolist())) > _SAME_MOMENT:
            for pair in own:
                links.join(pair)
    return sorted(collect((links.labels[i], i) for i in members), key=album.senior)


def _by_look(changes: Signatures, count: int, wanted: int) -> list[int]:
    """An order that ends in one stretch of `wanted` frames, grown by the likest each time."""
    taken, best = [0], np.full(count, -1.0)
    while len(taken) < min(wanted, count):
        best = np.maximum(best, changes.among(slice(taken[-1], taken[-1] + 1), slice(None))[0])
        best[taken] = -np.inf
        taken.append(int(best.argmax()))
    return [*np.setdiff1d(np.arange(count), taken).tolist(), *reversed(taken)]


def _within(marked: np.ndarray, reach: int) -> np.ndarray:
    return np.convolve(marked, np.ones(2 * reach + 1))[reach : reach + len(marked)] > 0


def cut_clip(
    album: Album, members: list[int], ratio: float, trained: np.ndarray
) -> tuple[list[int], list[int]] | None:
    """The pictures for validation and those in the gap; None if all are copies of one.

    `trained` says of each picture in the album whether it must not be for validation.
    """
    cells = album.cells - album.cells[members].mean(0, dtype=np.float32)
    moments = _moments(album, members, Signatures(cells))
    if (count := len(moments)) < 2:
        return None
    wanted = min(max(1, round(ratio * count)), count - 1)
    gap = min(math.ceil(GAP_SHARE * count), MAX_GAP, (count - wanted) // 3)
    frames = [album.senior(moment) for moment in moments]
    folders = [album.folders[frame] for frame in frames]
    # How many frames follow each change of folder, where that is a fair share.
    ends = [count - at for at in range(1, count) if folders[at] != folders[at - 1]]
    if ends := [size for size in ends if ratio / 2 <= size / count <= (1 + ratio) / 2]:
        wanted, gap = min(ends, key=lambda size: abs(size - ratio * count)), 0
    elif len({re.sub(r'\d+', '', album.stems[frame]) for frame in frames}) > count / 2:
        order = _by_look(Signatures(cells[frames]), count, wanted + gap)  # The names are random.
        moments = [moments[index] for index in order]
    known = np.array([trained[moment].any() for moment in moments])
    held = np.zeros(count, bool)
    held[np.flatnonzero(~_within(known, min(gap, _MARGIN)))[-wanted:]] = True
    unused = _within(held, gap) & ~held & ~known
    val, between = (
        [i for at in np.flatnonzero(own) for i in moments[at]] for own in (held, unused)
    )
    return val, between
