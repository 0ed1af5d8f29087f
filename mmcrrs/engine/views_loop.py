"""The test loop that predicts as `predict.py` does: through views, or with a shipped model."""

import copy
import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from mmdet.registry import LOOPS
from mmdet.structures import DetDataSample
from mmengine import Config
from mmengine.logging import print_log
from mmengine.runner import TestLoop

from ..cameras.calibration import read_pose
from ..cameras.lookup import NO_LENS, Camera, Cameras
from ..cameras.pose import Pose
from ..checkpoints.format import inference_settings
from ..datasets.wrappers import records
from ..errors import InputError, naming
from ..inference.model import Model
from ..inference.network import StarNetwork, load_network
from ..inference.predictor import Predictor
from ..inference.results import Frame
from ..inference.settings import Settings
from ..inference.torch_network import TorchNetwork
from ..models.head import MultiPointYOLOXHead
from ..models.postprocess import as_instances
from ..pairing import plain_name
from ..pixels import read_image
from ..selection import MAX_CANDIDATES
from .hooks import bare_model, head_of


def _labels_by_name(known: Sequence[str], wanted: Sequence[str]) -> np.ndarray:
    """For each of a model's classes, the dataset's label, or -1."""
    labels = {plain_name(name): label for label, name in enumerate(wanted)}
    missing = [name for name in wanted if plain_name(name) not in map(plain_name, known)]
    if len(missing) == len(wanted):
        raise InputError(f"it knows {list(known)}, and none of the config's {list(wanted)}")
    if missing:
        message = f'The model does not know {missing}: such objects count as missed'
        print_log(message, 'current', logging.WARNING)
    return np.array([labels.get(plain_name(name), -1) for name in known])


def _with_options(settings: Settings, options: Mapping[str, Any]) -> Settings:
    """A shipped model's settings, with what the command line says of its input and thresholds."""
    asked = Config(dict(img_scale=settings.input_size, model=dict(test_cfg=settings.test_cfg())))
    asked.merge_from_dict(dict(options))
    steps = {'Resize', 'Pad'} & set(asked.get('pipeline_steps', ()))
    if steps or 'pipeline' in asked.get('test_dataloader', {}).get('dataset', ()):
        raise InputError('it has its own test pipeline, of which only img_scale can be changed')
    thresholds = asked.model.test_cfg
    return replace(
        settings,
        input_size=asked.img_scale,
        score_thr=thresholds.score_thr,
        nms_pre=thresholds.nms_pre or MAX_CANDIDATES,
        max_per_img=thresholds.max_per_img or MAX_CANDIDATES,
        iou_threshold=thresholds.nms.iou_threshold,
        class_agnostic=thresholds.nms.class_agnostic,
    )


@LOOPS.register_module()
class ViewsTestLoop(TestLoop):
    """Scores the polygons that `predict.py` would give.

    Args:
        views: the mode. The default is the model's.
        shipped: the name of a model that takes the place of the config's.
        options: the dotted options that the config was loaded with, as pairs. A shipped model
            follows their `img_scale` and `model.test_cfg`, but not the file's own.
        calibration: a file or a folder, in the place of the dataset's own.
        pose: pitch, roll and height, in the place of the calibrations' own.
        fov: the degrees that the lens spans, in the place of any calibration.
    """

    def __init__(
        self,
        *args: Any,
        views: str | None = None,
        shipped: str | None = None,
        options: Sequence[tuple[str, Any]] = (),
        calibration: str | None = None,
        pose: Sequence[float] | None = None,
        fov: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        runner, dataset = self.runner, self.dataloader.dataset
        self._labels = np.arange(len(dataset.metainfo['classes']))
        if shipped:
            network, settings = load_network(shipped)
            with naming(shipped):
                settings = _with_options(settings, dict(options))
                self._labels = _labels_by_name(settings.classes, dataset.metainfo['classes'])
            size = 'x'.join(map(str, settings.input_size or ()))
            runner.logger.info(f'The model is {Path(shipped).stem}, at {size} px.')
        elif isinstance(head_of(runner), MultiPointYOLOXHead):
            meta = dict(dataset_meta=dataset.metainfo, mmcrrs=inference_settings(runner.cfg))
            network, settings = StarNetwork(bare_model(runner)), Settings.from_meta(meta)
        else:
            raise InputError('only a model that predicts polygons can be tested through views')
        self._network, self._settings, self._views = network, settings, views
        self._cameras = Cameras(calibration, pose, fov) if calibration or fov else None
        self._pose = None if pose is None else Pose.stated(pose)
        self._own = {r['img_path']: (r.get('lens'), r.get('calibration')) for r in records(dataset)}

    @cached_property
    def _predictor(self) -> Predictor:
        """Made late, since the runner loads its checkpoint after it has built the loop."""
        device = next(self.runner.model.parameters()).device
        network = TorchNetwork(copy.deepcopy(self._network).eval(), device)
        return Predictor(
            Model(network, self._settings), views=self._views, calibration=self._cameras
        )

    def _frame(self, sample: DetDataSample) -> Frame:
        image = read_image(sample.img_path, self.runner.visualizer.bit_depth)
        lens, path = self._own[sample.img_path]
        with naming(sample.img_path):
            if self._cameras:
                camera = self._cameras.of(sample.img_path, (image.shape[1], image.shape[0]))
            elif self._pose and not lens:
                raise InputError(NO_LENS)
            else:
                camera = Camera(lens, self._pose or (read_pose(path) if path else None))
        return Frame.of(image, path=Path(sample.img_path), camera=camera)

    def _process(self, data_batch: dict[str, Any]) -> list[DetDataSample]:
        samples = data_batch['data_samples']
        results = self._predictor.results(map(self._frame, samples), len(samples))
        for sample, result in zip(samples, results, strict=True):
            found = replace(result.detections, labels=self._labels[result.detections.labels])
            sample.pred_instances = as_instances(found[found.labels >= 0])
        self.evaluator.process(data_samples=samples, data_batch=data_batch)
        return samples

    def score(self) -> dict[str, float]:
        """As `run`, but no hook hears of it."""
        for data_batch in self.dataloader:
            self._process(data_batch)
        return self.evaluator.evaluate(len(self.dataloader.dataset))

    def run_iter(self, idx: int, data_batch: dict[str, Any]) -> None:
        self.runner.call_hook('before_test_iter', batch_idx=idx, data_batch=data_batch)
        samples = self._process(data_batch)
        self.runner.call_hook(
            'after_test_iter', batch_idx=idx, data_batch=data_batch, outputs=samples
        )
