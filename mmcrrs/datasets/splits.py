"""Which images are for training, and which for validation.

A group's side follows from the seed and one of its names, so other images do not move it.
"""

import hashlib
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError
from .grouping import Album, Picture, find_groups
from .lone_clip import Cut, cut_clip

_SPLIT_NAMES = {
    'train': re.compile(r'(train(ing)?)([ _-]?(set|\d+))?'),
    'val': re.compile(r'(val(id|idate|idation)?|dev|eval(uation)?)([ _-]?(set|\d+))?'),
    'test': re.compile(r'(test(ing)?)([ _-]?(set|dev|\d+))?'),
}
_LAST_NUMBER = re.compile(r'(.*?)(\d{1,9})(\D*)', re.DOTALL)
_OPTION = '--cfg-options score_trained=True'


class Unscorable(InputError):
    """A seeded split has no images that a model is sure not to have seen."""


class Split(NamedTuple):
    """Each image's side, and a sentence that says how they were chosen.

    A side is 'train', 'val', 'test' or 'unused'.
    """

    sides: list[str]
    summary: str


class Start(NamedTuple):
    """The model that a split is made for.

    Attributes:
        digests: of its training images. No group with one of them is for validation.
        resumed: its run goes on, and needs the training images that it had.
        other_rule: those were chosen by an earlier release's split.
    """

    digests: Collection[str] = frozenset()
    resumed: bool = False
    other_rule: bool = False


_START = ContextVar('start', default=Start())  # noqa: B039  (It is immutable.)


@contextmanager
def splitting_for(start: Start) -> Iterator[None]:
    """Inside this, seeded splits keep a model's training images on the training side."""
    token = _START.set(start)
    try:
        yield
    finally:
        _START.reset(token)


def split_name(text: object) -> str | None:
    """'train', 'val' or 'test' for a name such as `Train`, `valid` or `test2017`, or else None."""
    text = str(text).strip().lower()
    return next((name for name, pattern in _SPLIT_NAMES.items() if pattern.fullmatch(text)), None)


def check_ratio(ratio: float) -> None:
    """Refuse a `val_ratio` that leaves a side empty."""
    if not isinstance(ratio, int | float) or not 0 < ratio < 1:
        raise InputError(f'val_ratio must be between 0 and 1, got {ratio!r}')


def _place(name: str, ratio: float, seed: int) -> float:
    """From 0 to 1. Of names that are numbered in a row, every fifth is under a ratio of 0.2.

    So even a few of them come close to the ratio.
    """
    match = _LAST_NUMBER.fullmatch(name)
    text, number = (match[1] + match[3], int(match[2])) if match else (name, 0)
    digest = hashlib.sha256(f'{seed} {text}'.encode(errors='backslashreplace')).digest()
    # The count slips now and then, or names that go up in fives would all have one place.
    steps = sum(number // 40**power for power in range(6))
    return (int.from_bytes(digest[:6], 'big') / 2**48 + steps * ratio) % 1


def _choose(places: np.ndarray, shares: np.ndarray, ratio: float, least: float) -> list[int]:
    """The groups whose place is under `ratio`, and then more until they have the `least` share.

    One that would bring the share to twice the ratio is passed over, as is an infinite place.
    """
    free = [int(i) for i in np.argsort(places, kind='stable') if np.isfinite(places[i])]
    most, chosen, share = min(2 * ratio, (1 + ratio) / 2), [], 0.0
    for index in free:
        if (places[index] < ratio or share < least) and share + shares[index] < most:
            chosen.append(index)
            share += shares[index]
    if share < ratio / 4 and (rest := sorted(set(free) - set(chosen))):
        smallest = min(rest, key=lambda index: (shares[index], places[index]))
        chosen += [smallest] if not chosen or share + shares[smallest] <= max(most, 0.5) else []
    return chosen


def _name(album: Album, members: list[int]) -> str:
    stated = (album.pictures[index].group for index in members)
    group = next((group for group in stated if group is not None), None)
    return album.stems[album.senior(members)] if group is None else str(group)


def _hold_out(
    album: Album, groups: list[list[int]], ratio: float, seed: int, trained: np.ndarray
) -> tuple[list[int], Cut | None]:
    """The pictures for validation, and the cut if they are part of a lone clip."""
    largest, shares = max(groups, key=len), np.array([len(g) / len(trained) for g in groups])
    alone = shares.max() > 1 - ratio / 4 and all(album.pictures[i].group is None for i in largest)
    if alone and (cut := cut_clip(album, largest, ratio, trained)):
        return cut.val, cut
    if len(groups) < 2:
        raise InputError(
            f'{len(trained)} image(s) are too few to split into train and val, or are all copies '
            'of one picture, or all in one `group`'
        )
    places = np.array([_place(_name(album, members), ratio, seed) for members in groups])
    # Small groups come near the ratio by themselves, and mending it would move them later.
    chosen = _choose(places, shares, ratio, np.clip(2 * shares.max(), ratio / 4, ratio / 2))
    seen = np.array([trained[members].any() for members in groups])
    if seen[chosen].any():
        chosen = _choose(np.where(seen, np.inf, places), shares, ratio, ratio)
    return [index for group in chosen for index in groups[group]], None


def seeded_split(pictures: Sequence[Picture], ratio: float, seed: int) -> Split:
    """About `ratio` of the pictures for validation, in whole groups, whatever their order."""
    check_ratio(ratio)
    if not pictures:
        raise InputError('0 images are too few to split into train and val')
    album, start = Album(pictures), _START.get()
    groups = find_groups(album)
    trained = np.array([any(d in start.digests for d in look.digests) for look in album.looks])
    held, cut = _hold_out(album, groups, ratio, seed, np.zeros_like(trained))
    if moved := trained[held].any():
        held, cut = _hold_out(album, groups, ratio, seed, trained)
    sides = np.full(len(pictures), 'train', object)
    sides[cut.gap if cut else []] = 'unused'
    if start.resumed and (moved or start.other_rule) and trained.any():
        sides = np.where(trained, 'train', 'unused').astype(object)
    sides[held] = 'val'
    return Split(sides[np.argsort(album.order)].tolist(), _summary(groups, cut, bool(moved)))


def _is_seeded(dataset: Mapping[str, Any]) -> bool:
    if dataset.get('split') not in ('train', 'val'):
        return False
    if 'WoodScape' in str(dataset.get('type')):
        return not dataset.get('ann_file')
    return dataset.get('val_ratio') is not None


def refuse_seeded(datasets: Iterable[Mapping[str, Any]], option: str = _OPTION) -> None:
    """For a model whose training images are not known, refuse any config of a seeded split."""
    if any(map(_is_seeded, datasets)):
        raise Unscorable(
            'the model is from mmcrrs 0.1.0, or descends from one that is. That release kept no '
            'list of training images, so a seeded split could score some of them. Put images that '
            'it has not seen in a file of their own (make_config --val, or a WoodScape list as '
            f'ann_file). If it has seen none of this data, pass {option}.'
        )


def require_unseen(split: Split) -> None:
    """Refuse to score a model for which a seeded split has found nothing."""
    if 'val' not in split.sides:
        raise Unscorable(
            'the model was trained on these images, or on others of the same clips, so none is '
            'left to score. Score it on new images. To score these all the same, pass '
            f'{_OPTION}.'
        )


def _summary(groups: list[list[int]], cut: Cut | None, moved: bool) -> str:
    sizes = [len(members) for members in groups if len(members) > 1]
    if cut and cut.in_order:
        text = (
            f'{max(sizes)} images show one scene, so the split cuts them once, and leaves a gap of '
            f'{len(cut.gap)} unused.'
        )
    elif cut:
        text = (
            f'{max(sizes)} images show one scene, and their names do not give their order in time. '
            f'The split holds out {len(cut.val)} that look alike, and leaves the {len(cut.gap)} '
            'most like those unused. Some may still be moments away from a training frame, which '
            'raises scores: name the frames in order, or give them a `group`.'
        )
    elif sizes:
        text = (
            f'The split keeps {sum(sizes)} images together in {len(sizes)} group(s), the largest '
            f'of {max(sizes)}.'
        )
    else:
        text = 'The split found no copies or clips to keep together.'
    return text + " The model's training images stay on the training side." * moved
