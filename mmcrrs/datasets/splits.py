"""Seeded train/validation splits."""

from collections.abc import Sequence

import numpy as np

from ..errors import InputError


def validation_mask(groups: Sequence[int], ratio: float, seed: int) -> np.ndarray:
    """Which items go to validation: about `ratio` of them, in whole groups, and never all or none.

    The choice depends on the set of groups and on the seed, and not on the items' order.
    """
    if not 0 < ratio < 1:
        raise InputError(f'val_ratio must be between 0 and 1, got {ratio!r}')
    _, member, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        raise InputError(f'{len(groups)} image(s) are too few to split into train and val')
    # NumPy promises that `RandomState` draws the same numbers in every version.
    order = np.random.RandomState(seed).permutation(len(sizes))
    # Rounded, so that a tie falls the same way in a copy that has several views of each image.
    wanted = round(ratio * len(groups), 6)
    count = np.abs(np.cumsum(sizes[order])[:-1] - wanted).argmin() + 1
    return np.isin(member, order[:count])
