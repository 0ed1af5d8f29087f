"""Polygons from a trained model, in Python."""

import copy
import dataclasses
import logging
import math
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

from ..cameras.lookup import Cameras
from ..compat.device import usable_device
from ..errors import InputError, naming, require_choice, require_count
from ..models.postprocess import Decoded
from ..pixels import as_image, measure_bit_depth, read_image, swap_colours
from ..selection import MAX_CANDIDATES
from ..visualization.from_above import draw_from_above
from ..visualization.visualizer import DRAWN_SCORE, draw_predictions
from .finding import Finder
from .images import list_images
from .network import load_network
from .onnx_model import load_onnx
from .speeding import PRECISIONS, speed_up
from .video import VIDEO_SUFFIXES, VideoReader
from .viewing import Frame, Viewer

T = TypeVar('T')
Source = str | os.PathLike[str] | np.ndarray
Framed = tuple[Frame, DetDataSample]


def batches(items: Iterable[T], size: int) -> Iterator[list[T]]:
    """Consecutive lists of `size` items, and then the rest."""
    require_count('batch_size', size)
    iterator = iter(items)
    return iter(lambda: list(islice(iterator, size)), [])


def is_video(path: Path) -> bool:
    """Whether a path is a video's, by its name."""
    return path.suffix.lower() in VIDEO_SUFFIXES and not path.is_dir()


def require_pose(sample: DetDataSample) -> None:
    """Refuse to map an image whose camera has no pose."""
    if not sample.pose:
        raise InputError(
            f'{sample.img_path or "an image array"}: a view from above needs a calibration and a '
            'pose: its extrinsic, or --pose PITCH ROLL HEIGHT'
        )


def _pixels(source: Source, bit_depth: int | None) -> np.ndarray:
    read = as_image if isinstance(source, np.ndarray) else read_image
    return read(source, bit_depth)  # type: ignore[arg-type]


class PolygonInferencer(BaseInferencer):
    """Finds polygons in images. The model's file alone is enough, and it cannot run code.

    Call it with a path, a folder, a BGR array or a list of those. It returns `predictions`, with a
    dict of `polygons`, `centers`, `bboxes`, `scores`, `labels` and `names` for each image, and
    `visualization`. With a pose there are also `contacts`. For a video's path it yields one such
    result for each frame. The call also takes:

    - `batch_size`: images at a time. It does not change the results.
    - `score_thr`: the least score. The default is the model's own, as in `test.py`.
    - `return_datasamples`: give `DetDataSample`s in place of the dicts.
    - `return_vis`: fill `visualization` with a BGR picture of each image; `rays` adds those,
      and `from_above` a map of the contacts.
    - `views`, `calibration`, `pose`: in the place of the constructor's.

    Args:
        checkpoint: 'street', a checkpoint, a work directory for its best one, or an ONNX file.
        device: the default is a GPU if there is one. An ONNX file runs on the CPU.
        allow_types: registered classes of your own that the checkpoint may ask for. The file
            chooses their arguments.
        show_progress: show a progress bar.
        max_per_img: replaces the checkpoint's cap, as `nms_pre` and `top_k` do. 0 is no cap.
        bit_depth: of 16-bit images. The default is that of the model's training images or, if it
            had no such images, what those of each call use.
        views: 'whole', 'tiles', 'ceiling' or 'upright'. The default is 'whole' for a model of your
            own, and for 'street' it is 'auto': what suits each frame's size and calibration.
        calibration: a calibration file, or a folder with one of each image's name.
        pose: the camera's pitch and roll in degrees and its height in metres.
        precision: 'auto' is bfloat16 on a CPU that has it, which is twice as fast as 'float32'.

    Attributes:
        settings: the class names, the input size and the thresholds.
    """

    forward_kwargs = {'score_thr'}
    visualize_kwargs = {'return_vis', 'rays', 'from_above'}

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
        views: str | None = None,
        calibration: str | Path | None = None,
        pose: Sequence[float] | None = None,
        precision: str = 'auto',
    ) -> None:
        # The base class's constructor would execute the config text stored in the checkpoint.
        self._looking = dict(views=views, calibration=calibration, pose=pose)
        self.cameras = Cameras(calibration, pose)
        require_choice('precision', precision, PRECISIONS)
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
            self.device = usable_device(device or get_device())
            network, self.settings = load_network(checkpoint, allow_types, top_k)
            self.model = speed_up(network, self.device, precision)
        caps = dict(max_per_img=max_per_img, nms_pre=nms_pre)
        changes: dict[str, Any] = {k: v or MAX_CANDIDATES for k, v in caps.items() if v is not None}
        self._bit_depth = self.settings.bit_depth if bit_depth is None else bit_depth
        self.settings = dataclasses.replace(self.settings, **changes, bit_depth=self._bit_depth)
        self._named_caps: set[str] = set()
        self.viewer = Viewer(self.settings, views)
        self.show_progress = show_progress

    def __call__(self, inputs: Source | Sequence[Source], *args: Any, **kwargs: Any) -> Any:
        """See the class."""
        own = copy.copy(self)
        if changes := {key: kwargs.pop(key) for key in self._looking if key in kwargs}:
            looking: dict[str, Any] = self._looking | changes
            own.viewer = Viewer(self.settings, looking.pop('views'))
            own.cameras = Cameras(**looking)
        if isinstance(inputs, str | os.PathLike) and is_video(Path(inputs)):
            return own._stream(VideoReader(Path(inputs)), *args, **kwargs)
        return BaseInferencer.__call__(own, inputs, *args, **kwargs)

    def _stream(
        self,
        video: VideoReader,
        return_datasamples: bool = False,
        batch_size: int = 1,
        **kwargs: Any,
    ) -> Iterator[dict[str, Any]]:
        _, forward, visualize, _ = self._dispatch_kwargs(**kwargs)
        viewer = self.viewer.for_video()
        frames = (self.framed(image, video.path, viewer) for image in video)
        for number, batch in enumerate(batches(frames, batch_size)):
            for offset, sample in enumerate(self.forward(batch, **forward)):
                pictures = self.visualize([batch[offset][0].image], [sample], **visualize)
                result = self.postprocess([sample], pictures, return_datasamples)
                yield dict(result, frame_id=number * batch_size + offset)
        if message := video.shortfall():
            raise InputError(message)

    def framed(self, image: np.ndarray, path: Path | None, viewer: Viewer | None = None) -> Framed:
        """The pixels of a file, or of a video's frame, with their views and their sample."""
        with naming(path or 'an image array'):
            camera = self.cameras.of(path, (image.shape[1], image.shape[0]))
            frame = (viewer or self.viewer)(image, camera)
        meta = dict(img_path=path and str(path), ori_shape=image.shape[:2], pose=camera.pose)
        return frame, DetDataSample(metainfo=meta)

    def pipeline(self, source: Source) -> Framed:
        """An image as `forward` takes it."""
        path = None if isinstance(source, np.ndarray) else Path(source)
        frame, sample = self.framed(_pixels(source, self._bit_depth), path)
        sample.set_metainfo(dict(img_path=path and os.fspath(source)))  # type: ignore[arg-type]
        return frame, sample

    def _init_pipeline(self, cfg: object = None) -> Callable[[Source], Framed]:
        return self.pipeline

    def _inputs_to_list(self, inputs: Source | Sequence[Source]) -> list[Source]:
        sources: list[Source] = []
        for item in inputs if isinstance(inputs, list | tuple) else [inputs]:
            if isinstance(item, np.ndarray):
                sources.append(item)
            elif isinstance(item, str | os.PathLike):
                if is_video(Path(item)):
                    raise InputError(f'{item}: pass a video by itself, and not in a list')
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
        """Batches of images, each with its views and its sample."""
        return batches(map(self.pipeline, inputs), batch_size)

    def forward(self, inputs: list[Framed], score_thr: float | None = None) -> list[DetDataSample]:
        """A batch's samples, with `pred_instances` on the CPU, in the original coordinates."""
        frames, samples = zip(*inputs, strict=True)
        finder = Finder(self.model, self.settings, self.device, self._name_caps)
        for sample, found in zip(samples, finder(frames, score_thr), strict=True):
            sample.pred_instances = found
            sample.set_metainfo({'drawn_score': DRAWN_SCORE if score_thr is None else 0})
        return list(samples)

    def draw(
        self, image: np.ndarray, sample: DetDataSample, rays: bool = False, from_above: bool = False
    ) -> np.ndarray:
        """A copy of a BGR image with its sample's polygons on it, and perhaps a map beside it."""
        pred, classes, palette = sample.pred_instances, self.settings.classes, self.settings.palette
        pred = pred[pred.scores >= sample.drawn_score]
        drawn = draw_predictions(swap_colours(image), pred, classes, palette, rays)
        if from_above:
            require_pose(sample)
            names, colours = ([own[i] for i in pred.labels.tolist()] for own in (classes, palette))
            plan = draw_from_above(pred.contacts.numpy(), names, colours, sample.pose, len(image))
            drawn = np.hstack([drawn, plan])
        return swap_colours(drawn)

    def visualize(
        self,
        inputs: list[Source],
        preds: list[DetDataSample],
        return_vis: bool = False,
        **options: bool,
    ) -> list[np.ndarray]:
        """A picture of each input, if asked for."""
        pairs = zip(inputs, preds, strict=True) if return_vis else ()
        return [self.draw(_pixels(s, self._bit_depth), sample, **options) for s, sample in pairs]

    def _as_dict(self, pred: InstanceData, path: str | None) -> dict[str, Any]:
        found = {key: value.tolist() for key, value in pred.items()}
        if 'contacts' in found:
            found['contacts'] = [None if math.isnan(x) else [x, y] for x, y in found['contacts']]
        return dict(found, names=[self.settings.classes[i] for i in found['labels']], path=path)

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
