"""What mmcrrs asks of a model's parts beyond MMDetection's own interface. Each is optional."""

from typing import Any, Protocol, runtime_checkable

from torch import Tensor


@runtime_checkable
class NeedsTargets(Protocol):
    """A head whose targets the training pipeline has to make."""

    def pipeline_settings(self) -> dict[str, dict[str, Any]]:
        """By a transform's type, the settings that it gets unless its config states them."""


@runtime_checkable
class Downloads(Protocol):
    """A part, such as a backbone, that downloads its shape and its first weights.

    Attributes:
        architecture: its shape as plain data. Given as an argument, it saves the first download.
        _is_init: MMEngine's mark of a part that has its weights. It saves the second.
    """

    architecture: dict[str, Any]
    _is_init: bool


@runtime_checkable
class Transformer(Protocol):
    """A backbone that works on patches. It chooses its own precision, and can go into 8 bits.

    Attributes:
        patch: the side of a patch in pixels.
        bfloat16: whether it uses that on a CPU that has it.
    """

    patch: int
    bfloat16: bool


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
