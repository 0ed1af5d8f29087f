"""Which images are for training, and which for validation.

A group's side follows from its own name and the seed, so adding or removing images moves no other.
"""

import hashlib
import re
from collections.abc import Sequence

import numpy as np

from ..errors import InputError

_SPLIT_NAMES = {
    'train': re.compile(r'(train(ing)?)([ _-]?(set|\d+))?'),
    'val': re.compile(r'(val(id|idate|idation)?|dev|eval(uation)?)([ _-]?(set|\d+))?'),
    'test': re.compile(r'(test(ing)?)([ _-]?(set|dev|\d+))?'),
}
_LAST_NUMBER = re.compile(r'(.*?)(\d{1,9})(\D*)', re.DOTALL)


def split_name(text: object) -> str | None:
    """'train', 'val' or 'test' for a name such as `Train`, `valid` or `test2017`, or else None."""
    text = str(text).strip().lower()
    return next((name for name, pattern in _SPLIT_NAMES.items() if pattern.fullmatch(text)), None)


def check_ratio(ratio: float) -> None:
    """Refuse a `val_ratio` that leaves a side empty."""
    if not isinstance(ratio, int | float) or not 0 < ratio < 1:
        raise InputError(f'val_ratio must be between 0 and 1, got {ratio!r}')


def _place(group: str, ratio: float, seed: int) -> float:
    """From 0 to 1, and under `ratio` for validation.

    Of groups that are numbered in a row, that is every fifth at a ratio of 0.2, so that even a
    few of them come close to it.
    """
    match = _LAST_NUMBER.fullmatch(group)
    text, number = (match[1] + match[3], int(match[2])) if match else (group, 0)
    digest = hashlib.sha256(f'{seed} {text}'.encode(errors='backslashreplace')).digest()
    return (int.from_bytes(digest[:6], 'big') / 2**48 + number * ratio) % 1


def validation_mask(groups: Sequence[str], ratio: float, seed: int) -> np.ndarray:
    """Which items go to validation: about `ratio` of them, in whole groups, and never all or none.

    Only where a few large groups would miss the ratio by far do groups change sides to mend that.
    """
    check_ratio(ratio)
    names, member, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    if len(names) < 2:
        raise InputError(
            f'{len(groups)} image(s) are too few to split into train and val, or are all copies '
            'of one picture, or all in one `group`'
        )
    places = np.array([_place(name, ratio, seed) for name in names])
    order = np.argsort(places, kind='stable')
    # For each number of groups that leaves neither side empty, the share in validation.
    counts, shares = np.arange(1, len(names)), np.cumsum(sizes[order])[:-1] / len(groups)
    fair = counts[(shares > 0.26 * ratio) & (1 - shares > 0.69 * (1 - ratio))]
    if len(fair):
        count = np.clip(np.count_nonzero(places < ratio), fair[0], fair[-1])
    else:
        count = counts[np.abs(shares - ratio).argmin()]
    return np.isin(member, order[:count])
