"""A network with its settings. One model can serve many cameras."""

import dataclasses
import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from ..detections import Detections
from ..errors import InputError, require_choice
from ..selection import MAX_CANDIDATES, select
from .onnx_network import load_onnx
from .settings import LIKELY_SCORE, Settings

PRECISIONS = ('auto', 'float32')
logger = logging.getLogger('mmcrrs')


class Network(Protocol):
    """All that prediction asks of torch or of onnxruntime."""

    def candidates(self, pictures: Sequence[np.ndarray], least: float) -> list[Detections]:
        """For BGR pictures of one shape, the priors that score at least this, before NMS."""


@dataclass(frozen=True, eq=False)
class Model:
    """What `load_model` gives.

    Attributes:
        settings: the class names, the input size and the thresholds.
        path: the file that it is from.
    """

    network: Network
    settings: Settings
    path: Path | None = None
    _named_caps: set[str] = field(default_factory=set, init=False, repr=False)

    def detect(
        self, pictures: Sequence[np.ndarray], scales: Sequence[Sequence[float]], least: float
    ) -> list[Detections]:
        """The detections in pictures of one shape, with each picture's scale factors undone."""
        batch = self.network.candidates(pictures, min(least, LIKELY_SCORE))
        return [self.select(own, scale, least) for own, scale in zip(batch, scales, strict=True)]

    def select(self, candidates: Detections, scale: Sequence[float], least: float) -> Detections:
        """One picture's detections. A cap that costs objects is named, once."""
        found = select(candidates, self.settings.test_cfg(least), scale)
        reached = self.settings.caps_reached(candidates.scores, found.scores)
        for name in sorted(set(reached) - self._named_caps):
            self._named_caps.add(name)
            cost = 'get rougher shapes' if name == 'top_k' else 'are lost'
            logger.warning(
                f'An image has more objects than {name}={getattr(self.settings, name)} allows, so '
                f'some {cost}. To lift the cap, pass --{name.replace("_", "-")} 0, or {name}=0 in '
                'Python.'
            )
        return dataclasses.replace(found, classes=self.settings.classes)


def load_model(
    checkpoint: str | Path,
    device: Any = None,
    allow_types: Collection[str] = (),
    *,
    max_per_img: int | None = None,
    nms_pre: int | None = None,
    top_k: int | None = None,
    bit_depth: int | None = None,
    precision: str = 'auto',
) -> Model:
    """Read a model. Its file alone is enough, and cannot run code. An ONNX file needs no torch.

    Args:
        checkpoint: 'street', a checkpoint, a work directory for its best one, or an ONNX file.
        device: the default is a GPU if there is one. An ONNX file runs on the CPU.
        allow_types: registered classes of your own that the checkpoint may ask for. The file
            chooses their arguments.
        max_per_img: replaces the checkpoint's cap, as `nms_pre` and `top_k` do. 0 is no cap.
        bit_depth: of 16-bit images. The default is that of the model's training images or, if it
            had no such images, what those of each source use.
        precision: 'auto' is bfloat16 on a CPU that has it, which is twice as fast as 'float32'.
    """
    require_choice('precision', precision, PRECISIONS)
    network: Network
    if str(checkpoint).lower().endswith('.onnx'):
        if str(device or 'cpu') != 'cpu':
            raise InputError(f'{checkpoint}: an ONNX file runs on the CPU, not on {device}')
        if top_k is not None:
            raise InputError(
                f'{checkpoint}: top_k is part of its graph: export it again with --top-k'
            )
        path = Path(checkpoint)
        network, settings = load_onnx(path)
    else:
        from .torch_network import load_torch

        network, settings, path = load_torch(checkpoint, device, allow_types, top_k, precision)
    caps = dict(max_per_img=max_per_img, nms_pre=nms_pre)
    changes: dict[str, Any] = {k: v or MAX_CANDIDATES for k, v in caps.items() if v is not None}
    if bit_depth is not None:
        changes['bit_depth'] = bit_depth
    return Model(network, dataclasses.replace(settings, **changes), path)
