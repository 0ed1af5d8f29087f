"""Linear layers and attention on a few rows at a time, as video gives them.

Shapes: n rows, C channels, H heads of D channels.
"""

import torch
from torch import Tensor
from torch.nn import functional

from ...models.backbones.dinov2 import attend

ACTIVATIONS = dict(none=lambda x: x, gelu=functional.gelu, swish=functional.silu)
# With AVX-512, torch's own product can take twice as long as oneDNN's on AMD's CPUs. Without, it is
# the quicker of the two.
USE_ONEDNN = (
    torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == 'AVX512'
)


def _usual_count(rows: int) -> int:
    """A few more rows. oneDNN compiles code for each new number of them, which takes long."""
    step = max(8, 1 << max(rows.bit_length() - 5, 0))
    return max(rows + -rows % step, step)


class Product:
    """A linear layer on rows (n, C), and then one of `ACTIVATIONS`."""

    def __init__(
        self, weight: Tensor, bias: Tensor | None, dtype: torch.dtype, after: str = 'none'
    ) -> None:
        self.dtype, self.after = dtype, after
        self.bias = (torch.zeros(len(weight)) if bias is None else bias.detach()).to(dtype)
        self.weight = (weight if USE_ONEDNN else weight.T).detach().to(dtype).contiguous()

    def __call__(self, x: Tensor) -> Tensor:
        x, rows = x.to(self.dtype), len(x)
        if not USE_ONEDNN:
            return ACTIVATIONS[self.after](torch.addmm(self.bias, x, self.weight))
        if spare := _usual_count(rows) - rows:
            x = functional.pad(x, (0, 0, 0, spare))
        exact = 'none' if self.after == 'gelu' else ''  # Not the GELU that tanh approximates.
        out = torch.ops.mkldnn._linear_pointwise(x, self.weight, self.bias, self.after, [], exact)
        return out[:rows]


class Context:
    """One block's keys and values for all the tokens of a picture."""

    def __init__(self, tokens: int, heads: int, width: int, dtype: torch.dtype) -> None:
        self.keys, self.values = torch.zeros(2, 1, heads, tokens, width, dtype=dtype)

    def attend(self, inputs: Tensor, places: Tensor) -> Tensor:
        """Store some tokens' `inputs` (n, 3, H, D), and give what they draw from all (n, H·D)."""
        query, key, value = inputs.permute(1, 2, 0, 3).split(1)
        self.keys.index_copy_(2, places, key)
        self.values.index_copy_(2, places, value)
        return attend(query, self.keys, self.values)[0].flatten(1)
