"""Which classes are people, who stand upright and are never taken for a vehicle."""

from functools import lru_cache

import numpy as np

from ..pairing import plain_name

PEOPLE = ('person', 'persons', 'people', 'pedestrian', 'pedestrians', 'human', 'rider')


@lru_cache(16)
def are_people(classes: tuple[str, ...]) -> np.ndarray:
    """Which of these classes are people."""
    return np.array([plain_name(name) in PEOPLE for name in classes], bool)
