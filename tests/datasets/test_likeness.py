import numpy as np
from support import photo

from mmcrrs.datasets.likeness import look_alikes


def test_a_flipped_or_half_turned_picture_is_a_copy():
    a, b, c, other = (photo(seed, (16, 16)) for seed in range(4))
    small = np.array([a, b, c, other, a[:, ::-1], b[::-1], c[::-1, ::-1]], np.int16).reshape(7, -1)
    pairs = {tuple(sorted(pair)) for pair in look_alikes(small) if pair[0] != pair[1]}
    assert pairs == {(0, 4), (1, 5), (2, 6)}
