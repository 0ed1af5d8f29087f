"""A checkpoint's network as prediction calls it. Only this needs torch and OpenMMLab."""

from collections.abc import Collection, Sequence
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import torch
from mmengine.device import get_device

from ..checkpoints.work_dir import find_checkpoint
from ..compat.amp import without_tf32
from ..compat.device import usable_device
from ..detections import Detections
from ..weights import resolve
from .network import StarNetwork, load_network
from .quick.backbone import QuickBackbone
from .reuse.memory import PatchMemory
from .settings import Settings
from .speeding import speed_up


class TorchNetwork:
    """A `Network` that torch runs. It rebuilds `module` in place, to be quick on its device."""

    def __init__(self, module: StarNetwork, device: torch.device, precision: str = 'auto') -> None:
        self.module, self.device = speed_up(module, device, precision), device
        self._arithmetic = without_tf32 if precision == 'float32' else nullcontext

    @torch.no_grad()
    def candidates(self, pictures: Sequence[np.ndarray], least: float) -> list[Detections]:
        with self._arithmetic():
            outputs = self.module(torch.from_numpy(np.stack(pictures)).to(self.device))
        return [priors.candidates(least) for priors in outputs.checked().images()]

    def new_memory(self) -> PatchMemory | None:
        """Only a CPU gets one. A GPU's time goes on launching kernels, and parts take more."""
        detector = self.module.detector
        return PatchMemory(detector) if isinstance(detector.backbone, QuickBackbone) else None


def load_torch(
    checkpoint: str | Path,
    device: str | torch.device | None,
    allow_types: Collection[str],
    top_k: int | None,
    precision: str,
) -> tuple[TorchNetwork, Settings, Path]:
    """The network and the settings of a checkpoint, and its file. See `load_model`."""
    device, checkpoint = usable_device(device or get_device()), find_checkpoint(checkpoint, True)
    module, settings = load_network(checkpoint, allow_types, top_k)
    return TorchNetwork(module, device, precision), settings, resolve(checkpoint)
