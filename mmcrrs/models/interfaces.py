"""What training asks of a head beyond MMDetection's own interface. A head may offer either."""

from typing import Any, Protocol, runtime_checkable

from torch import Tensor


@runtime_checkable
class NeedsTargets(Protocol):
    """A head whose targets the training pipeline has to make."""

    def pipeline_settings(self) -> dict[str, dict[str, Any]]:
        """By a transform's type, the settings that it gets unless its config states them."""


@runtime_checkable
class WeighsTerms(Protocol):
    """A head whose loss terms `DWAHook` can weight.

    Attributes:
        term_weights: the weight of each named term, 1 if absent. It is no buffer, because EMA would
            smooth one.
        last_terms: the names of the last batch's terms, and their values without those weights.
    """

    term_weights: dict[str, float]
    last_terms: tuple[list[str], Tensor]
