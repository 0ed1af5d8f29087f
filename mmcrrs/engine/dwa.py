"""Dynamic Weight Average: the CRRS paper's Eq. 6 to 9."""

import math
from collections.abc import Mapping

from ..errors import require_choice, require_positive


class DynamicWeightAverage:
    """Gives more weight to the loss terms that fall more slowly.

    Args:
        temperature: T in n·softmax(r / T). The higher it is, the closer the weights stay to 1.
        ratio: r is a term's latest loss over its 'mean' so far (Eq. 8) or its 'previous' (Eq. 7).
        max_ratio: clip r to this, which steadies updates made every few iterations.

    Attributes:
        history: for each term, its `count` of updates, its `last` loss and its `mean` loss.
        weights: the current weight of each term.
    """

    def __init__(
        self, temperature: float = 20.0, ratio: str = 'mean', max_ratio: float | None = None
    ) -> None:
        require_positive('temperature', temperature)
        if max_ratio is not None:
            require_positive('max_ratio', max_ratio)
        self.temperature = temperature
        self.ratio = require_choice('ratio', ratio, ('mean', 'previous'))
        self.max_ratio = max_ratio or math.inf
        self.history: dict[str, dict[str, float]] = {}
        self.weights: dict[str, float] = {}

    def update(self, losses: Mapping[str, float]) -> dict[str, float]:
        """Take each term's mean loss over one interval, and return the new weights.

        A term keeps a weight of 1 until it has two values; the others share out the rest.
        """
        ratios = {}
        for name, loss in losses.items():
            past = self.history.setdefault(name, {'count': 0, 'last': 0.0, 'mean': 0.0})
            reference = past['mean' if self.ratio == 'mean' else 'last']
            if reference > 0:
                ratios[name] = min(loss / reference, self.max_ratio)
            past['count'] += 1
            past['mean'] += (loss - past['mean']) / past['count']
            past['last'] = loss
        top = max(ratios.values(), default=0.0)
        scores = {name: math.exp((r - top) / self.temperature) for name, r in ratios.items()}
        scale = len(scores) / sum(scores.values()) if scores else 0.0
        self.weights = {name: scale * scores[name] if name in scores else 1.0 for name in losses}
        return self.weights
