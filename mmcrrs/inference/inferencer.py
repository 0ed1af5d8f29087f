"""Polygons from a trained model, in Python."""

import dataclasses
import logging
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
from mmengine.logging import print_log
from mmengine.structures import InstanceData
from torch import Tensor

from ..errors import InputError, require_count
from ..models.postprocess import MAX_CANDIDATES, Decoded, select_detections
from ..pixels import as_image, measure_bit_depth, read_image
from ..visualization.visualizer import DRAWN_SCORE, draw_predictions
from .images import list_images
from .network import load_network
from .onnx_model import load_onnx

T = TypeVar('T')
Source = str | os.PathLike[str] | np.ndarray
Framed = tuple[np.ndarray, DetDataSample]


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


def _pixels(source: Source, bit_depth: int | None) -> np.ndarray:
    read = as_image if isinstance(source, np.ndarray) else read_image
    return read(source, bit_depth)  # type: ignore[arg-type]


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
        checkpoint: a checkpoint, a work directory for its best one, or a file from `export_onnx`.
        device: the default is a GPU if there is one. An ONNX file runs on the CPU.
        allow_types: registered classes of your own that the checkpoint may ask for. The file
            chooses their arguments.
        show_progress: show a progress bar.
        max_per_img: replaces the checkpoint's cap, as `nms_pre` and `top_k` do. 0 is no cap.
        bit_depth: of 16-bit images. The default is that of the model's training images or, if it
            had no such images, what those of each call use.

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
        *,
        max_per_img: int | None = None,
        nms_pre: int | None = None,
        top_k: int | None = None,
        bit_depth: int | None = None,
    ) -> None:
        # The base class's constructor would execute the config text stored in the checkpoint.
        self.model: Callable[[Tensor], Decoded]
        if str(checkpoint).lower().endswith('.onnx'):
            if str(device or 'cpu') != 'cpu':
                raise InputError(f'{checkpoint}: an ONNX file runs on the CPU, not on {device}')
            if top_k is not None:
                raise InputError(
                    f'{checkpoint}: top_k is part of its graph: export it again with --top-k'
                )
            self.device = torch.device('cpu')
            self.model, self.settings = load_onnx(checkpoint)
        else:
            self.device = _usable_device(device or get_device())
            network, self.settings = load_network(checkpoint, allow_types, top_k)
            if self.device.type == 'cpu':
                network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
            self.model = network.to(self.device)
        caps = dict(max_per_img=max_per_img, nms_pre=nms_pre)
        changes: dict[str, Any] = {k: v or MAX_CANDIDATES for k, v in caps.items() if v is not None}
        self._bit_depth = self.settings.bit_depth if bit_depth is None else bit_depth
        self.settings = dataclasses.replace(self.settings, **changes, bit_depth=self._bit_depth)
        self._named_caps: set[str] = set()
        self.pipeline = self._init_pipeline()
        self.show_progress = show_progress

    def _init_pipeline(self, cfg: object = None) -> Callable[[Source], Framed]:
        def pipeline(source: Source) -> Framed:
            image = _pixels(source, self._bit_depth)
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
        self._bit_depth = self.bit_depth_for(sources)
        return sources

    def bit_depth_for(self, sources: Sequence[Source]) -> int | None:
        """The one depth at which the 16-bit images among these are read."""
        return self.settings.bit_depth or measure_bit_depth(sources)

    def _name_caps(self, scores: Tensor, found: Tensor) -> None:
        for name in sorted(set(self.settings.caps_reached(scores, found)) - self._named_caps):
            self._named_caps.add(name)
            cost = 'get rougher shapes' if name == 'top_k' else 'are lost'
            print_log(
                f'An image has more objects than {name}={getattr(self.settings, name)} allows, so '
                f'some {cost}. To lift the cap, pass --{name.replace("_", "-")} 0, or {name}=0 in '
                'Python.',
                'current',
                logging.WARNING,
            )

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
            if not (outputs.polygons.sum() + outputs.scores.sum()).isfinite():
                raise FloatingPointError("the network's output holds NaN or infinity")
            for sample, priors in zip(samples, outputs.images(), strict=True):
                found = select_detections(priors, cfg, sample.scale_factor)
                self._name_caps(priors.scores, found.scores)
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
        return [
            self.draw(_pixels(source, self._bit_depth), sample, rays) for source, sample in pairs
        ]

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
