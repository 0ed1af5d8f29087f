"""The seeded split of 0.1.0. Its checkpoints have no list of their images, only this split."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..errors import InputError
from .splits import check_ratio


def _validation_mask(groups: Sequence[Any], ratio: float, seed: int) -> np.ndarray:
    check_ratio(ratio)
    _, member, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        raise InputError(f'{len(groups)} image(s) are too few to split into train and val')
    # NumPy promises that `RandomState` draws the same numbers in every version.
    order = np.random.RandomState(seed).permutation(len(sizes))
    # Rounded, so that a tie falls the same way in a copy that has several views of each image.
    wanted = round(ratio * len(groups), 6)
    count = np.abs(np.cumsum(sizes[order])[:-1] - wanted).argmin() + 1
    return np.isin(member, order[:count])


def legacy_group(image: dict[str, Any]) -> Any:
    """What it kept together: a COCO record's `group`, or else the image by itself."""
    return image.get('group', image['file_name'].replace('\\', '/'))


def legacy_coco_splits(images: Sequence[dict[str, Any]], ratio: float, seed: int) -> list[str]:
    """'train', 'val' or 'test' for each image record of a COCO file."""
    splits = np.array([image.get('split', '') for image in images], object)
    free = np.flatnonzero(splits != 'test').tolist()
    held = _validation_mask([legacy_group(images[i]) for i in free], ratio, seed)
    splits[free] = np.where(held, 'val', 'train')
    return splits.tolist()


def legacy_woodscape_mask(names: Sequence[str], ratio: float, seed: int) -> np.ndarray:
    """Which of WoodScape's sorted names were for validation."""
    matches = [re.match(r'\d{1,9}', name) for name in names]
    numbers = [int(match[0]) if match else position for position, match in enumerate(matches)]
    wanted = int(len(set(numbers)) * min(ratio, 1 - ratio))
    block = min(40, max(1, wanted - wanted % 4))
    return _validation_mask([number // block for number in numbers], ratio, seed)
