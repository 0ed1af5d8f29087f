"""The one rule for which images must stay on one side of a split.

1. Copies of a picture go wherever their original goes.
2. Images with a `group` of the user's stay with it.
3. The rest stay with their folder; or, if that is too large to be one clip of several, with the
   images whose names start alike; or else with the neighbouring numbers.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import takewhile
from pathlib import Path, PurePosixPath
from typing import NamedTuple, TypeVar

import numpy as np
import scipy

from ..pairing import fold
from .likeness import SIDE, file_digest, look_alikes, look_like_frames, thumbnails

K = TypeVar('K', bound=Hashable)

# A group with more than this share of the images is divided. Two clips are, and three are not.
MAX_SHARE = 0.43
# How many neighbouring numbers stay together, and what that falls to in a short sequence.
BLOCKS = (40, 20, 8, 4, 2)
# Numbered photos that are no video's get short blocks at first, so that a small set splits evenly
# and keeps its sides as it grows.
_EARLY_BLOCKS = (1, 2, 3, 4, 6, 8, 10, 12, 16, 20, 24, 28, 32, 40, 48, 56, 64, 72, 88, 104, 120)
_ROBOFLOW = re.compile(r'(_[a-z]{3,4})?\.rf\.[0-9a-z]+.*')
_LABEL_STUDIO = re.compile(r'^(?!(19|20)\d{6})[0-9a-f]{8}-')
_AUGMENTED = re.compile(
    r'[ _.-]+(copy|aug|[hv]?flip|mirror|rot|crop|blur|nois|bright|dark|gr[ae]y|resize|tile)'
    r'(mented|mentation|ped|ed|ated?|red|[ey]|ness|d)?([ _.(\d-].*)?$'
)
_NUMBER = re.compile(r'(\d{9,20}\.\d{1,9}|\d{1,20})')  # The first kind is a time in seconds.


class Picture(NamedTuple):
    """An image to be placed: its path in the annotations, its file, its group and its classes."""

    name: str
    path: Path | None = None
    group: object = None
    classes: frozenset[object] = frozenset()


class Groups(NamedTuple):
    """The name of each picture's group, and a sentence that says how they were found."""

    names: list[str]
    summary: str


def _collect(pairs: Iterable[tuple[K, int]]) -> dict[K, list[int]]:
    members = defaultdict(list)
    for key, index in pairs:
        members[key].append(index)
    return members


def _stems(paths: Sequence[PurePosixPath]) -> list[str]:
    """Each name less what labelling and augmenting tools add to it."""
    stems = [_LABEL_STUDIO.sub('', _ROBOFLOW.sub('', path.stem)) for path in paths]
    known, bare = set(stems), [_AUGMENTED.sub('', stem) for stem in stems]
    # `wheat_crop_1` is no crop of anything, unless there is a `wheat`.
    return [b if b in known or b[-1:].isdigit() else s for s, b in zip(stems, bare, strict=True)]


class _Set:
    """Pictures with all that their names and pixels tell, in lists with an item for each."""

    def __init__(self, pictures: Sequence[Picture]) -> None:
        self.pictures = pictures
        self.paths = [PurePosixPath(fold(p.name).replace('\\', '/')) for p in pictures]
        levels = zip(*{path.parent.parts for path in self.paths}, strict=False)
        shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
        self.folders = ['/'.join(path.parent.parts[shared:]) for path in self.paths]
        self.stems = _stems(self.paths)
        files = {i: p.path for i, p in enumerate(pictures) if p.path and p.path.is_file()}
        self.digests = {index: file_digest(path) for index, path in files.items()}
        self.small = np.zeros((len(pictures), 3 * SIDE * SIDE), np.int16)
        self.small[list(files)] = thumbnails(list(files.values()), list(self.digests.values()))

    def originals(self) -> list[int]:
        # Roboflow deals its copies out to folders. Elsewhere each folder has its own `0001`.
        names = (
            (('' if '.rf.' in path.name else folder, stem), index)
            for index, (path, folder, stem) in enumerate(
                zip(self.paths, self.folders, self.stems, strict=True)
            )
        )
        contents = _collect((digest, index) for index, digest in self.digests.items())
        distinct = [same[0] for same in contents.values()]
        pairs = [(distinct[a], distinct[b]) for a, b in look_alikes(self.small[distinct])]
        for same in (*_collect(names).values(), *contents.values()):
            pairs += [(same[0], other) for other in same[1:]]
        copies = scipy.cluster.hierarchy.DisjointSet(range(len(self.pictures)))
        for pair in pairs:
            copies.merge(*pair)
        first: dict[int, int] = {}
        for same in copies.subsets():
            first.update(dict.fromkeys(same, min(same, key=self._seniority)))
        return [first[index] for index in range(len(self.pictures))]

    def _seniority(self, index: int) -> tuple[bool, int, PurePosixPath]:
        """A copy's name is usually its original's and some more."""
        return self.pictures[index].group is None, len(str(self.paths[index])), self.paths[index]

    def numbering(self, indices: Sequence[int]) -> dict[int, tuple[str, float]]:
        """The start and the frame number of each name that has a number.

        Of several numbers it is the last that counts on, which in `frame_12_cam2` is the 12.
        """
        pieces = {index: _NUMBER.split(self.stems[index]) for index in indices}
        found = {}
        for alike in _collect((tuple(own[::2]), i) for i, own in pieces.items()).values():
            columns = range(1, len(pieces[alike[0]]), 2)
            variety = {c: min(5, len({pieces[i][c] for i in alike})) for c in reversed(columns)}
            if variety:
                at = max(variety, key=variety.__getitem__)
                found.update({i: (''.join(pieces[i][:at]), float(pieces[i][at])) for i in alike})
        return found

    def positions(self, numbering: dict[int, tuple[str, float]]) -> dict[int, tuple[int, bool]]:
        """Each numbered picture's place in its sequence, and whether that looks like a video."""
        found = {}
        for own in _collect(((self.folders[i], n[0]), i) for i, n in numbering.items()).values():
            own.sort(key=lambda index: (numbering[index][1], self.paths[index]))
            numbers = np.array([numbering[index][1] for index in own])
            video = look_like_frames(self.small[own])
            places = numbers // _step(np.diff(np.unique(numbers)), video)
            found.update({i: (int(place), video) for i, place in zip(own, places, strict=True)})
        return found


def _step(gaps: np.ndarray, video: bool) -> float:
    """How far apart neighbours are, where they are every 30th frame or are named by their time."""
    if len(gaps) < 4:
        return 1
    usual = np.median(gaps)
    regular = np.mean(np.abs(gaps - usual) <= usual / 10) > 0.6
    return 2 ** np.round(np.log2(usual)) if regular or video else 1


def _block(position: int, video: bool, size: int) -> str:
    if size == BLOCKS[0] and not video and position < _EARLY_BLOCKS[-1]:
        return f'early {np.searchsorted(_EARLY_BLOCKS, position, "right")}'
    return f'{size} from {position // size % 10**9}'


def _levels(found: _Set, indices: list[int]) -> list[tuple[str, Callable[[int], str | None]]]:
    """From the coarsest kind of group to the finest: its title, and a picture's group or None."""
    numbering = found.numbering(indices)
    positions = found.positions(numbering)

    def block(size: int) -> Callable[[int], str | None]:
        return lambda i: _block(*positions[i], size) if i in positions else None

    return [
        ('folders', lambda i: f'folder {found.folders[i]}' if found.folders[i] else None),
        ('sequences whose names start alike', lambda i: numbering.get(i, (None,))[0] or None),
        *(('runs of neighbouring numbers', block(size)) for size in BLOCKS),
    ]


def find_originals(pictures: Sequence[Picture]) -> list[int]:
    """For each picture, the index of the one that it is a copy of, or else its own."""
    return _Set(pictures).originals()


def group_pictures(pictures: Sequence[Picture]) -> Groups:
    """Group pictures by the rule above. The result does not depend on their order."""
    found = _Set(pictures)
    originals = found.originals()
    weights = Counter(originals)
    names = {i: str(p.group) for i, p in enumerate(pictures) if p.group is not None}
    kinds = dict.fromkeys(names, 'groups that the file gives')
    classes = Counter(name for index in weights for name in pictures[index].classes)

    def is_clip(members: list[int]) -> bool:
        """A folder with all the cats and nothing else is a class, which both sides need."""
        own = Counter(name for index in members for name in pictures[index].classes)
        is_class = len(members) > 1 and own and all(classes[c] == n for c, n in own.items())
        return not is_class and sum(weights[i] for i in members) <= MAX_SHARE * len(pictures)

    free = [index for index in weights if index not in names]
    for kind, group_of in _levels(found, free):
        for name, members in _collect((group_of(i), i) for i in free if i not in names).items():
            if name is not None and is_clip(members):
                names.update(dict.fromkeys(members, name))
                kinds.update(dict.fromkeys(members if len(members) > 1 else (), kind))
    names.update({index: found.stems[index] for index in free if index not in names})
    groups = [names.get(index, names[original]) for index, original in enumerate(originals)]
    return Groups(groups, _summary(names, kinds, len(pictures) - len(weights)))


def _summary(names: dict[int, str], kinds: dict[int, str], copies: int) -> str:
    parts = [
        f'{len(members)} images in {len({names[index] for index in members})} {kind}'
        for kind, members in _collect((kind, index) for index, kind in kinds.items()).items()
    ]
    if copies:
        parts.append(f'{copies} copies with their originals')
    if not parts:
        return 'The split found no copies, clips or numbered frames to keep together.'
    return f'The split groups images, and keeps together: {"; ".join(parts)}.'
