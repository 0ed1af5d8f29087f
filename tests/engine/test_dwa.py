import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmcrrs.engine import DWAHook, DynamicWeightAverage
from mmcrrs.errors import InputError


def weights_after(epochs, **settings):
    dwa = DynamicWeightAverage(**settings)
    return [list(dwa.update(dict(enumerate(losses))).values()) for losses in epochs][-1]


def test_worked_values():
    epochs = [(4, 2), (2, 2), (1.5, 1)]
    assert weights_after(epochs[:1], temperature=1) == [1, 1]
    assert weights_after(epochs, temperature=1, ratio='previous') == pytest.approx(
        [1.12435, 0.87565], abs=1e-5
    )
    assert weights_after(epochs, temperature=1) == pytest.approx([1, 1])
    assert weights_after(epochs[:2]) == pytest.approx([0.98750, 1.01250], abs=1e-5)


@given(
    st.lists(st.tuples(*[st.floats(0.1, 5)] * 4), min_size=2, max_size=12),
    st.floats(0.5, 50),
    st.sampled_from(['mean', 'previous']),
)
def test_matches_the_papers_equations(epochs, temperature, ratio):
    losses = np.array(epochs)
    scores = np.exp(
        losses[-1] / (losses[:-1].mean(0) if ratio == 'mean' else losses[-2]) / temperature
    )
    assert weights_after(epochs, temperature=temperature, ratio=ratio) == pytest.approx(
        4 * scores / scores.sum()
    )


def test_a_term_that_joins_late_or_was_zero_has_weight_one():
    assert weights_after([(4, 2), (2, 2, 7)]) == pytest.approx([0.98750, 1.01250, 1], abs=1e-5)
    assert weights_after([(0, 2), (3, 1)]) == [1, 1]


def test_a_spike_does_not_overflow_and_can_be_clipped():
    epochs = [(1e-9, 1), (1, 1)]
    assert weights_after(epochs, temperature=1) == [2, 0]
    assert weights_after(epochs, temperature=1, max_ratio=2)[0] == pytest.approx(
        2 / (1 + 1 / math.e)
    )


@pytest.mark.parametrize(
    ('settings', 'message'),
    [
        (dict(temperature=0), 'greater than 0, got 0'),
        (dict(temperature=-1), 'greater than 0'),
        (dict(temperature=math.nan), 'greater than 0'),
        (dict(ratio='last'), "one of 'mean', 'previous'"),
        (dict(interval=0), 'at least 1'),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        DWAHook(**settings)
