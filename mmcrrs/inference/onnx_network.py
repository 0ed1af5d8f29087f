"""Running an exported file, with neither torch nor OpenMMLab."""

import importlib
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ..checkpoints.format import check_format
from ..detections import Detections
from ..errors import InputError, naming
from .settings import Settings

OUTPUTS = ('polygons', 'stars', 'scores', 'labels')


def require(module: str) -> Any:
    """An optional module that ONNX files need."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(f'ONNX needs {module}: run `pip install onnx onnxruntime`') from error


class OnnxNetwork:
    """A `Network` that onnxruntime runs, on the CPU."""

    def __init__(self, content: bytes) -> None:
        runtime = require('onnxruntime')
        options = runtime.SessionOptions()
        # By itself it disregards both this variable and a container's share of the cores.
        threads = os.environ.get('OMP_NUM_THREADS', '')
        options.intra_op_num_threads = (
            int(threads) if threads.isdecimal() else cv2.getNumberOfCPUs()
        )
        try:
            self.session = runtime.InferenceSession(content, options, ['CPUExecutionProvider'])
        except Exception as error:  # onnxruntime's errors have no narrower common base.
            raise InputError(f'cannot be loaded as an ONNX model: {error}') from error

    def run(self, images: np.ndarray) -> list[np.ndarray]:
        """The `OUTPUTS` for a batch (B, H, W, 3)."""
        return self.session.run(OUTPUTS, {'images': images})

    def candidates(self, pictures: Sequence[np.ndarray], least: float) -> list[Detections]:
        found = []
        for picture in pictures:  # An int8 graph would scale a batch's activations together.
            polygons, stars, scores, labels = (output[0] for output in self.run(picture[None]))
            if not np.isfinite(polygons.sum() + scores.sum()):
                raise FloatingPointError("the network's output holds NaN or infinity")
            found.append(Detections(polygons, scores, labels, stars[:, :2])[scores >= least])
        return found


def load_onnx(path: str | Path) -> tuple[OnnxNetwork, Settings]:
    """The network and settings of a file from `export_onnx`."""
    with naming(path):
        network = OnnxNetwork(Path(path).read_bytes())
        metadata = network.session.get_modelmeta().custom_metadata_map
        check_format(json.loads(metadata.get('mmcrrs_format', 'null')))
        return network, Settings.from_metadata(metadata)
