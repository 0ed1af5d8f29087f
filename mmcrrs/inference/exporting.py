"""Export to ONNX."""

import io
import warnings
from collections.abc import Collection
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor

from ..checkpoints.format import CHECKPOINT_FORMAT
from ..errors import InputError, naming
from ..files import atomic_path
from ..models.interfaces import Transformer
from ..outputs import check_outputs
from .network import StarNetwork, load_network
from .onnx_network import OUTPUTS, OnnxNetwork, require
from .quantising import quantise

OPSET = 17
# The batches (B, H, W) of the check. They differ from the traced one in every axis, so a size that
# was frozen into the graph shows.
TRACED_SHAPE = (1, 64, 96)
CHECKED_SHAPES = ((2, 256, 320), (3, 160, 128))
MAX_VERTEX_ERROR = 0.05
MAX_SCORE_ERROR = 1e-3
# In 8 bits, the share by which the usual radius may change.
MAX_INT8_ERROR = 0.1


def _blotches(shape: tuple[int, int, int]) -> Tensor:
    """Seeded images with features of an object's size: white noise hardly moves the outputs."""
    coarse = np.random.default_rng(0).integers(0, 256, (shape[0], 12, 12, 3), np.uint8)
    return torch.from_numpy(np.stack([cv2.resize(image, shape[:0:-1]) for image in coarse]))


def _trace(network: StarNetwork) -> bytes:
    file = io.BytesIO()
    axes = {name: {0: 'batch', 1: 'priors'} for name in OUTPUTS}
    with warnings.catch_warnings():
        # Tracing warns of every size that it reads. `check_export` shows that none was frozen.
        warnings.simplefilter('ignore')
        torch.onnx.export(
            network,
            (_blotches(TRACED_SHAPE),),
            file,  # type: ignore[arg-type]
            input_names=['images'],
            output_names=list(OUTPUTS),
            dynamic_axes={'images': {0: 'batch', 1: 'height', 2: 'width'}, **axes},
            opset_version=OPSET,
            # The newer exporter needs onnxscript, and puts the weights in a second file.
            **({'dynamo': False} if torch.__version__ >= '2.5' else {}),  # type: ignore[arg-type]
        )
    return file.getvalue()


def check_export(network: StarNetwork, content: bytes) -> float:
    """The largest distance between torch's vertices and the exported graph's, over every prior."""
    exported, worst = OnnxNetwork(content), 0.0
    for shape in CHECKED_SHAPES:
        images = _blotches(shape)
        polygons, _, scores, labels = (t.numpy() for t in network(images))
        got = dict(zip(OUTPUTS, exported.run(images.numpy()), strict=True))
        if got['polygons'].shape != polygons.shape:
            raise InputError('the exported graph does not follow the size of its input')
        errors = np.linalg.norm(got['polygons'] - polygons, axis=-1)
        # A contour refiner gives no polygon where it gives no score, but always refines the first.
        errors.reshape(scores.size, -1)[1:][np.minimum(scores, got['scores']).ravel()[1:] == 0] = 0
        # Background priors can hold vast polygons, whose rounding error grows with them.
        slack = np.maximum(1, np.abs(polygons).max(-1) / 1000)
        agree = (
            (errors <= MAX_VERTEX_ERROR * slack).all()
            and np.abs(got['scores'] - scores).max() <= MAX_SCORE_ERROR
            and (got['labels'] == labels).mean() > 0.99  # Two classes can tie.
        )
        if not agree:
            raise InputError(
                'the exported graph disagrees with torch, so it was not written: vertices by up '
                f'to {errors.max():.3g} px, scores by {np.abs(got["scores"] - scores).max():.3g}'
            )
        worst = max(worst, float(errors.max()))
    return worst


def _check_int8(network: StarNetwork, content: bytes) -> None:
    images = _blotches(CHECKED_SHAPES[0])
    exported = OnnxNetwork(content)
    stars = np.concatenate([exported.run(image[None])[1] for image in images.numpy()])
    radii = stars[..., 2:] / network(images).stars[..., 2:].numpy()
    if not (error := np.median(np.abs(radii - 1))) <= MAX_INT8_ERROR:
        raise InputError(f'in 8 bits its radii change by {error:.0%}: export it without --int8')


def export_onnx(
    checkpoint: str | Path,
    out: str | Path,
    overwrite: bool = False,
    allow_types: Collection[str] = (),
    top_k: int | None = None,
    int8: bool = False,
) -> float:
    """Write one ONNX file, if it agrees with torch, and return its largest vertex error in px.

    With `int8`, a DINOv2 backbone is put into 8-bit integers after that check.
    """
    if Path(out).suffix.lower() != '.onnx':
        raise InputError(f'{out}: the name must end in .onnx')
    check_outputs([Path(out)], [Path(checkpoint)], overwrite)
    onnx = require('onnx')
    network, settings = load_network(checkpoint, allow_types, top_k)
    if isinstance(backbone := network.detector.backbone, Transformer):
        backbone.bfloat16 = False  # The file computes in float32.
    elif int8:
        raise InputError(f'{checkpoint}: --int8 is for models with a DINOv2 backbone')
    graph = onnx.load_from_string(_trace(network))
    with naming(checkpoint):
        error = check_export(network, graph.SerializeToString())
        if int8:
            _check_int8(network, (graph := quantise(graph)).SerializeToString())
    metadata = {'mmcrrs_format': str(CHECKPOINT_FORMAT), **settings.to_metadata()}
    onnx.helper.set_model_props(graph, metadata)
    with atomic_path(out) as partial:
        partial.write_bytes(graph.SerializeToString())
    return error
