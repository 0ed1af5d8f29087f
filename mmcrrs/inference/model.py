"""A network with its settings. One model can serve many cameras."""

import dataclasses
import logging
import os
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from ..detections import Detections
from ..errors import InputError, require_choice
from ..selection import MAX_CANDIDATES, select
from .onnx_network import load_onnx
from .settings import LIKELY_SCORE, Settings
from .video.addresses import refuse_address

PRECISIONS = ('auto', 'float32')
# Pictures of one shape go through the network this many at a time, or a batch of frames' if more.
VIEW_BATCH = 8
# BGR pixels, and how they were resized in x and y.
Picture = tuple[np.ndarray, Sequence[float]]
logger = logging.getLogger('mmcrrs')


class Memory(Protocol):
    """What a network keeps of one camera's views, so that it can redo parts of them."""

    def candidates(
        self, pictures: Sequence[np.ndarray], patches: Mapping[int, np.ndarray], least: float
    ) -> list[Detections]:
        """As `Network`'s. `patches` has each picture's view, and a mask of the patches to redo."""


class Network(Protocol):
    """All that prediction asks of torch or of onnxruntime. It may also have a `new_memory`."""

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
        self, pictures: Sequence[Picture], least: float, frames: int = 1
    ) -> list[Detections]:
        """The detections in the pictures of so many frames, with each picture's resizing undone."""
        # Padding to a batch's largest picture would make a result depend on its neighbours.
        alike, step = defaultdict(list), max(VIEW_BATCH, frames)
        for index, (image, _) in enumerate(pictures):
            alike[image.shape].append(index)
        found = {}
        for own in (
            same[i : i + step] for same in alike.values() for i in range(0, len(same), step)
        ):
            batch = self.network.candidates([pictures[i][0] for i in own], min(least, LIKELY_SCORE))
            for index, candidates in zip(own, batch, strict=True):
                found[index] = self.select(candidates, pictures[index][1], least)
        return [found[index] for index in range(len(pictures))]

    def new_memory(self) -> Memory | None:
        """One for a camera, if the network can redo parts of a view."""
        return getattr(self.network, 'new_memory', lambda: None)()

    def detect_again(
        self,
        memory: Memory,
        pictures: Sequence[Picture],
        patches: Mapping[int, np.ndarray],
        least: float,
    ) -> list[Detections]:
        """As `detect`, but only these patches are computed. See `Memory`."""
        images, scales = zip(*pictures, strict=True)
        batch = memory.candidates(images, patches, min(least, LIKELY_SCORE))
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
    if not isinstance(checkpoint, str | os.PathLike):
        raise InputError(f'expected the path of a model, got a {type(checkpoint).__name__}')
    require_choice('precision', precision, PRECISIONS)
    if not re.fullmatch('https?://[^@]*', str(checkpoint)):
        refuse_address(checkpoint, 'a model, and then the input')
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
