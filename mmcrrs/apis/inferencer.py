"""Polygons from a trained model, in Python."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from mmdet.structures import DetDataSample
from mmengine.device import get_device
from mmengine.infer import BaseInferencer
from mmengine.structures import InstanceData
from torch import Tensor

from ..errors import InputError, require_count
from ..models.postprocess import select_detections
from ..pixels import as_image, read_image
from ..visualization.visualizer import draw_predictions
from .images import list_images
from .network import load_network
from .onnx_model import load_onnx

T = TypeVar('T')
Source = str | os.PathLike[str] | np.ndarray
Framed = tuple[np.ndarray, DetDataSample]

# Pictures leave out weaker detections, unless a threshold is given.
DRAWN_SCORE = 0.3


def batches(items: Iterable[T], size: int) -> Iterator[list[T]]:
    """Consecutive lists of `size` items, and then the rest."""
    require_count('batch_size', size)
    iterator = iter(items)
    return iter(lambda: list(islice(iterator, size)), [])


def _usable_device(name: str | torch.device) -> torch.device:
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise InputError(f'the device {name} cannot be used: {error}') from error


def _pixels(source: Source) -> np.ndarray:
    return as_image(source) if isinstance(source, np.ndarray) else read_image(os.fspath(source))


class PolygonInferencer(BaseInferencer):
    """Finds polygons in images. The model's file alone is enough, and it cannot run code.

    Call it with a path, a folder, a BGR array or a list of those. It returns `predictions`, with a
    dict of `polygons`, `centers`, `bboxes`, `scores`, `labels` and `names` for each image, and
    `visualization`. The call also takes:

    - `batch_size`: images at a time. It does not change the results.
    - `score_thr`: the least score. The default is the model's own, as in `test.py`.
    - `return_datasamples`: give `DetDataSample`s in place of the dicts.
    - `return_vis`: fill `visualization` with a BGR picture of each image; `rays` adds those.

    Args:
        checkpoint: a checkpoint from training, or a file from `export_onnx`.
        device: the default is a GPU if there is one. An ONNX file runs on the CPU.
        allow_types: registered classes of your own that the checkpoint may ask for. The file
            chooses their arguments.
        show_progress: show a progress bar.

    Attributes:
        settings: the class names, the input size and the thresholds.
    """

    forward_kwargs = {'score_thr'}
    visualize_kwargs = {'return_vis', 'rays'}

    def __init__(
        self,
        checkpoint: str | Path,
        device: str | torch.device | None = None,
        allow_types: Collection[str] = (),
        show_progress: bool = False,
    ) -> None:
        # The base class's constructor would execute the config text stored in the checkpoint.
        self.model: Callable[[Tensor], tuple[Tensor, ...]]
        if str(checkpoint).lower().endswith('.onnx'):
            if str(device or 'cpu') != 'cpu':
                raise InputError(f'{checkpoint}: an ONNX file runs on the CPU, not on {device}')
            self.device = torch.device('cpu')
            self.model, self.settings = load_onnx(checkpoint)
        else:
            self.device = _usable_device(device or get_device())
            network, self.settings = load_network(checkpoint, allow_types)
            if self.device.type == 'cpu':
                network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
            self.model = network.to(self.device)
        self.pipeline = self._init_pipeline()
        self.show_progress = show_progress

    def _init_pipeline(self, cfg: object = None) -> Callable[[Source], Framed]:
        def pipeline(source: Source) -> Framed:
            image = _pixels(source)
            framed, scale = self.settings.frame(image)
            path = None if isinstance(source, np.ndarray) else os.fspath(source)
            meta = dict(img_path=path, ori_shape=image.shape[:2], scale_factor=scale)
            return framed, DetDataSample(metainfo=meta)

        return pipeline

    def _inputs_to_list(self, inputs: Source | Sequence[Source]) -> list[Source]:
        sources: list[Source] = []
        for item in inputs if isinstance(inputs, list | tuple) else [inputs]:
            if isinstance(item, np.ndarray):
                sources.append(item)
            elif isinstance(item, str | os.PathLike):
                sources += list_images(Path(item)) if os.path.isdir(item) else [item]
            else:
                raise InputError(f'expected a path or a NumPy array, got a {type(item).__name__}')
        return sources

    def preprocess(self, inputs: Iterable[Source], batch_size: int = 1) -> Iterator[list[Framed]]:
        """Batches of resized and padded images, each with its sample."""
        return batches(map(self.pipeline, inputs), batch_size)

    @torch.no_grad()
    def forward(self, inputs: list[Framed], score_thr: float | None = None) -> list[DetDataSample]:
        """A batch's samples, with `pred_instances` on the CPU, in the original coordinates."""
        cfg = self.settings.test_cfg(score_thr)
        # Padding to the batch's largest image would make a result depend on its neighbours.
        for shape in {image.shape for image, _ in inputs}:
            images, samples = zip(*(item for item in inputs if item[0].shape == shape), strict=True)
            outputs = self.model(torch.from_numpy(np.stack(images)).to(self.device))
            if not (outputs[0].sum() + outputs[1].sum()).isfinite():
                raise FloatingPointError("the network's output holds NaN or infinity")
            for sample, stars, scores, labels in zip(samples, *outputs, strict=True):
                found = select_detections(stars, scores, labels, cfg, sample.scale_factor)
                sample.pred_instances = found.cpu()
                sample.set_metainfo({'drawn_score': DRAWN_SCORE if score_thr is None else 0})
        return [sample for _, sample in inputs]

    def draw(self, image: np.ndarray, sample: DetDataSample, rays: bool = False) -> np.ndarray:
        """A copy of a BGR image with its sample's polygons on it."""
        pred, settings = sample.pred_instances, self.settings
        pred = pred[pred.scores >= sample.drawn_score]
        drawn = draw_predictions(image[..., ::-1], pred, settings.classes, settings.palette, rays)
        return np.ascontiguousarray(drawn[..., ::-1])

    def visualize(
        self,
        inputs: list[Source],
        preds: list[DetDataSample],
        return_vis: bool = False,
        rays: bool = False,
    ) -> list[np.ndarray]:
        """A picture of each input, if asked for."""
        pairs = zip(inputs, preds, strict=True) if return_vis else ()
        return [self.draw(_pixels(source), sample, rays) for source, sample in pairs]

    def _as_dict(self, pred: InstanceData, path: str | None) -> dict[str, Any]:
        names = [self.settings.classes[label] for label in pred.labels.tolist()]
        return dict({key: value.tolist() for key, value in pred.items()}, names=names, path=path)

    def postprocess(
        self,
        preds: list[DetDataSample],
        visualization: list[np.ndarray],
        return_datasamples: bool = False,
    ) -> dict[str, list[Any]]:
        """The call's result. Without `return_datasamples`, its predictions are plain data."""
        if not return_datasamples:
            preds = [self._as_dict(sample.pred_instances, sample.img_path) for sample in preds]
        return dict(predictions=preds, visualization=visualization)
