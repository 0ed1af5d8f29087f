"""Which images must stay on one side of a split.

Images that look much alike are joined. A fainter likeness, and fainter still between neighbours in
name order, only adds to a clip that is already there, since among many photos it occurs by chance.
"""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from ..likeness import SIDE, SIGNATURE_SHAPE, Look
from ..pairing import fold, natural_key
from .looks import read_looks

# Likenesses. Unrelated photos seldom reach the first. The others count from the set's usual one.
STRONG, FAINT, FAINT_IN_ORDER = 0.6, 0.4, 0.25
TURNED_COPY = 0.9
# How many places apart neighbours can be, and how many images make a clip.
REACH, LEAST_CLIP = 3, 3
# Order alone does not join two clips of this length: one has to follow the other.
WHOLE_CLIP = 10
# A bonnet and a horizon make a set's images this alike at most. More is one scene.
_MAX_USUAL = 0.25
_BLOCK = 1 << 22  # How many pairs are compared at a time.
_ROBOFLOW = re.compile(r'(_[a-z]{3,4})?\.rf\.[0-9a-z]+.*')
_WOODSCAPE = re.compile(r'(?<![^/])(\d{1,9})_(fv|rv|mvl|mvr)(?=\.\w+$)')
_ADDED_WORD = re.compile(r'[ _.-]+(?=[a-z])')


class Picture(NamedTuple):
    """An image to be placed.

    Attributes:
        name: its path in the annotations. Pictures of one name stay together.
        path: its file.
        group: the user's, which is never divided or joined to another.
        tie: something that it has in common with pictures that it must stay with.
        digest: that of the photo which it was made from, where it has no `path`.
    """

    name: str
    path: Path | None = None
    group: object = None
    tie: object = None
    digest: str | None = None


class Links:
    """Items in groups that can be joined. A group's label is one of its items."""

    def __init__(self, labels: np.ndarray) -> None:
        self.labels = labels.copy()

    def join(self, items: Sequence[int] | np.ndarray) -> None:
        own = self.labels[items]
        if (own != own[0]).any():
            joined = np.zeros(len(self.labels), bool)
            joined[own] = True
            self.labels[joined[self.labels]] = own.min()

    def join_equal(self, keys: Iterable[tuple[Hashable, int]]) -> None:
        for items in collect(keys):
            if len(items) > 1:
                self.join(items)

    def join_rows(self, start: int, alike: np.ndarray) -> None:
        """Join by a block of the matrix of all pairs, whose first row and column are `start`."""
        alike[np.arange(len(alike)), np.arange(len(alike))] = False
        for row in np.flatnonzero(alike.any(1)):
            self.join(start + np.append(np.flatnonzero(alike[row]), row))

    def groups(self) -> list[list[int]]:
        """The items of each group that has several."""
        found = collect((label, item) for item, label in enumerate(self.labels.tolist()))
        return [items for items in found if len(items) > 1]

    def sizes(self) -> np.ndarray:
        """For each item, the size of its group."""
        return np.bincount(self.labels)[self.labels]


def collect(keys: Iterable[tuple[Hashable, int]]) -> Iterable[list[int]]:
    """The items that have each key."""
    members = defaultdict(list)
    for key, item in keys:
        members[key].append(item)
    return members.values()


def _unit(rows: np.ndarray) -> np.ndarray:
    lengths = np.sqrt(np.einsum('ijk,ijk->i', rows, rows))
    return rows / np.maximum(lengths, 1e-6)[:, None, None]


class Signatures:
    """Signatures (n, rows, columns), for their likeness whether or not one is mirrored.

    Mirroring keeps the even part of a signature and negates the odd part. So the better of the two
    likenesses is even·even + |odd·odd|, which costs no more than one.
    """

    def __init__(self, cells: np.ndarray) -> None:
        left, right = np.split(_unit(cells.astype(np.float32)) * np.float32(0.5**0.5), 2, 2)
        self._even = (left + right[..., ::-1]).reshape(len(cells), -1)
        self._odd = (left - right[..., ::-1]).reshape(len(cells), -1)

    def among(self, rows: slice, columns: slice, other: 'Signatures | None' = None) -> np.ndarray:
        """The likeness of each of some of these to each of some others."""
        other = other or self
        likeness = self._odd[rows] @ other._odd[columns].T
        np.abs(likeness, out=likeness)
        likeness += self._even[rows] @ other._even[columns].T
        return likeness

    def paired(self, a: slice | list[int], b: slice | list[int]) -> np.ndarray:
        """The likeness of each of `a` to its own one of `b`."""
        even, odd = (np.einsum('ij,ij->i', part[a], part[b]) for part in (self._even, self._odd))
        return even + np.abs(odd)

    def blocks(self, other: 'Signatures | None' = None) -> Iterator[tuple[int, np.ndarray]]:
        """All pairs, in the blocks that `Links.join_rows` takes."""
        step = max(1, _BLOCK // len(self._even))
        for start in range(0, len(self._even), step):
            yield start, self.among(slice(start, start + step), slice(start, None), other)


def _stretch(frame: re.Match[str]) -> str:
    """The name under which a WoodScape frame is split, which neighbouring numbers share.

    They can show one moment from four cameras, and so look nothing alike. The first stretches are
    short, so that a small set can be split too.
    """
    number = int(frame[1])
    length = 1 if number < 16 else 4 if number < 120 else 40
    return f'{length} from {number // length}'


class Album:
    """Pictures in the natural order of their names, in which `frame_9` is before `frame_10`.

    Attributes:
        order: for each place here, the picture's index as it was given.
        copies: the pictures that are known to be one without a look at their likeness.
    """

    def __init__(self, pictures: Sequence[Picture]) -> None:
        names = [fold(picture.name).replace('\\', '/') for picture in pictures]
        names = [_WOODSCAPE.sub(_stretch, name) for name in names]
        self.order = sorted(
            range(len(names)), key=lambda index: (natural_key(names[index]), names[index])
        )
        self.pictures = [pictures[index] for index in self.order]
        self.paths = [PurePosixPath(names[index]) for index in self.order]
        self.stems = [_ROBOFLOW.sub('', path.stem) for path in self.paths]
        self.folders = [str(path.parent) for path in self.paths]
        looks = read_looks([picture.path for picture in self.pictures])
        pairs = zip(self.pictures, looks, strict=True)
        self.looks = [Look((p.digest,)) if p.digest else look for p, look in pairs]
        self.cells = np.array([look.signature for look in looks]).reshape(-1, *SIGNATURE_SHAPE)
        self.copies = Links(np.arange(len(names)))
        self.copies.join_equal(self._origins())

    def _origins(self) -> Iterator[tuple[Hashable, int]]:
        """A cropped or tilted copy no longer looks like its original, and only its name tells."""
        named = set(zip(self.folders, self.stems, strict=True))
        for index, (folder, stem) in enumerate(zip(self.folders, self.stems, strict=True)):
            yield (folder, stem), index
            if '.rf.' in self.paths[index].name:  # Roboflow deals its copies out to folders.
                yield (None, stem), index
            starts = ((folder, stem[: word.start()]) for word in _ADDED_WORD.finditer(stem))
            yield from ((start, index) for start in starts if start in named)
            yield from ((digest, index) for digest in self.looks[index].digests)

    def senior(self, members: Iterable[int]) -> int:
        """The one that stands for some pictures. A copy's name is usually the longer one."""
        return min(members, key=lambda index: (len(str(self.paths[index])), index))


def _join_turned(links: Links, cells: np.ndarray) -> None:
    """Join copies that are grey, upside down or on their side. Half the detail is enough."""
    grids = cells[:, :SIDE].reshape(-1, SIDE // 2, 2, SIDE // 2, 2).sum((2, 4))
    upright = Signatures(grids)
    sideways = grids.swapaxes(1, 2)
    for turned in (grids, grids[:, ::-1], sideways, sideways[:, ::-1]):
        for start, likeness in upright.blocks(Signatures(turned)):
            links.join_rows(start, likeness > TURNED_COPY)


def _usual_likeness(signatures: Signatures, count: int) -> float:
    """That of two different scenes of the set."""
    sample = slice(None, None, 1 + count // 300)
    likeness = signatures.among(sample, sample)
    unlike = likeness[likeness < STRONG]
    return float(np.clip(np.median(unlike), 0, _MAX_USUAL)) if unlike.size else 0.0


def _join_alike(album: Album) -> Links:
    count, signatures = len(album.pictures), Signatures(album.cells)
    usual = _usual_likeness(signatures, count)
    clips = Links(album.copies.labels)
    strong, faint = Links(np.arange(count)), Links(np.arange(count))
    _join_turned(clips, album.cells)
    originals = np.unique(clips.labels)  # A photo with its copies is no clip.
    for start, likeness in signatures.blocks():
        strong.join_rows(start, likeness > STRONG)
        faint.join_rows(start, likeness > usual + FAINT * (1 - usual))
    for_pairs = usual + STRONG * (1 - usual)  # Where all are somewhat alike, chance makes pairs.
    for members in strong.groups():
        if len(members) > 2 or signatures.paired(members[:1], members[1:])[0] > for_pairs:
            clips.join(members)
    whole = clips.sizes() >= WHOLE_CLIP
    for apart in range(REACH, 0, -1):
        likeness = signatures.paired(slice(None, -apart), slice(apart, None))
        near = likeness > usual + FAINT_IN_ORDER * (1 - usual)
        near &= ~(whole[:-apart] & whole[apart:]) | (clips.labels[:-apart] == clips.labels[apart:])
        for index in np.flatnonzero(near).tolist():
            faint.join([index, index + apart])
    # No chance makes four in a row each like the next: that is a camera on the move.
    for index in np.flatnonzero(near[:-2] & near[1:-1] & near[2:]).tolist():
        clips.join(np.arange(index, index + 4))
    in_clip = np.bincount(clips.labels[originals], minlength=count)[clips.labels] >= LEAST_CLIP
    for members in faint.groups():
        if in_clip[members].mean() >= 0.5:
            clips.join(members)
    return clips


def _join_enclosed(clips: Links) -> None:
    """A few frames in the middle of a clip are its own, even if they are dark or blocked."""
    frames = np.flatnonzero(clips.sizes() >= LEAST_CLIP)
    for before, after in pairwise(frames):
        if 1 < after - before <= REACH + 1 and clips.labels[before] == clips.labels[after]:
            clips.join(np.arange(before, after))


def find_groups(album: Album) -> list[list[int]]:
    """The members of each group, by their places in the album."""
    clips, pictures = _join_alike(album), album.pictures
    _join_enclosed(clips)
    clips.join_equal((str(p.tie), i) for i, p in enumerate(pictures) if p.tie is not None)
    # A picture without a group of the user's follows a copy that has one, or else its like.
    stated = {i: str(p.group) for i, p in enumerate(pictures) if p.group is not None}
    copies, labels = album.copies.labels.tolist(), clips.labels.tolist()
    by_copy, by_clip = ({own[i]: group for i, group in stated.items()} for own in (copies, labels))
    keys = (
        stated.get(i, by_copy.get(copies[i], by_clip.get(label, label)))
        for i, label in enumerate(labels)
    )
    return list(collect(zip(keys, range(len(pictures)), strict=True)))
