"""Polygons as plain lists, in the manner of MMDetection's inferencers."""

import math
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from ..cameras.lens import Lens
from ..cameras.lookup import Cameras
from ..cameras.pose import Pose
from ..detections import NO_TRACK
from ..progress import track
from ..tracking.plan import INTERVAL, Plan
from .model import load_model
from .painting import Painter
from .predictor import Predictor
from .results import Result
from .sources import Photos, Source


def _as_dict(result: Result) -> dict[str, Any]:
    found, path = result.detections, result.frame.path
    arrays = dict(found.columns(), bboxes=found.bboxes, names=found.names)
    plain = {name: array.tolist() for name, array in arrays.items()}
    for name in plain.keys() & ('contacts', 'uncertainties'):
        plain[name] = [None if math.isnan(row[0]) else row for row in plain[name]]
    if 'track_ids' in plain:
        plain['track_ids'] = [None if track == NO_TRACK else track for track in plain['track_ids']]
    if counts := result.extras.get('counts'):
        plain['events'] = [event._asdict() for event in counts.events]
    return dict(plain, path=path and str(path))


def _as_sample(result: Result) -> Any:
    from mmdet.structures import DetDataSample

    from ..models.postprocess import as_instances

    frame = result.frame
    meta = dict(img_path=frame.path and str(frame.path), ori_shape=frame.size[::-1])
    return DetDataSample(metainfo=meta, pred_instances=as_instances(result.detections))


class PolygonInferencer:
    """A model that is called with images, and gives dicts. `Predictor` gives arrays.

    Call it with a path, a folder, a BGR array or a list of those. It returns `predictions`, with a
    dict of `polygons`, `centers`, `bboxes`, `scores`, `labels` and `names` for each image, and
    `visualization`. With a pose there are also `contacts` and `uncertainties`.
    For a video, a camera, a stream or an
    iterator of arrays it yields one such result for each frame, with its `frame_id` and `time`.

    The arguments are those of `load_model` and of `Predictor`. With `show_progress`, a terminal
    gets a progress bar. `track=True` adds `track_ids` to a video's predictions, and `regions`, a
    LabelMe file, also `events`. Each call starts its tracks afresh.

    Attributes:
        settings: the class names, the input size and the thresholds.
    """

    def __init__(
        self,
        checkpoint: str | Path,
        device: Any = None,
        allow_types: Collection[str] = (),
        show_progress: bool = False,
        *,
        max_per_img: int | None = None,
        nms_pre: int | None = None,
        top_k: int | None = None,
        bit_depth: int | None = None,
        views: str | None = None,
        calibration: Lens | str | Path | None = None,
        pose: Pose | Sequence[float] | None = None,
        precision: str = 'auto',
        **options: Any,
    ) -> None:
        self.model = load_model(
            checkpoint,
            device,
            allow_types,
            max_per_img=max_per_img,
            nms_pre=nms_pre,
            top_k=top_k,
            bit_depth=bit_depth,
            precision=precision,
        )
        self.settings, self.show_progress = self.model.settings, show_progress
        self.options: dict[str, Any] = dict(
            options, views=views, calibration=calibration, pose=pose
        )
        self._cameras = Cameras(calibration, pose, options.get('fov'))
        self.predictor()  # So that a wrong option is refused now.

    def plan(
        self,
        track: bool | None = None,
        regions: str | Path | None = None,
        looking: str | None = None,
        interval: float = INTERVAL,
    ) -> Plan:
        """The tracking that these options ask for, or where they are None the constructor's."""
        given: dict[str, Any] = dict(track=track, regions=regions, looking=looking)
        given.update({key: self.options.get(key) for key, own in given.items() if own is None})
        return Plan(**{k: own for k, own in given.items() if own is not None}, interval=interval)

    def predictor(self, plan: Plan | None = None, **options: Any) -> Predictor:
        """A new `Predictor` of this model, with these options in the place of the constructor's."""
        if options.keys().isdisjoint(('calibration', 'pose', 'fov')):
            options.update(calibration=self._cameras, pose=None, fov=None)
        options = self.options | options
        tracking = [options.pop(key, None) for key in ('track', 'regions', 'looking')]
        stages = (plan or self.plan(*tracking)).stages(options.pop('stages', ()))
        return Predictor(self.model, **options, stages=stages)

    def __call__(
        self,
        inputs: Any,
        return_datasamples: bool = False,
        batch_size: int = 1,
        *,
        return_vis: bool = False,
        rays: bool = False,
        from_above: bool = False,
        **options: Any,
    ) -> Any:
        """See the class.

        Args:
            inputs: anything that `Predictor.stream` takes.
            return_datasamples: give `DetDataSample`s in place of the dicts.
            batch_size: images at a time. It does not change the results.
            return_vis: fill `visualization` with a BGR picture of each image. `rays` adds those,
                and `from_above` a map of the contacts.
            **options: `Predictor`'s, such as `score_thr`, in the place of the constructor's.
        """
        predictor = self.predictor(**options)
        source = predictor.open(inputs)
        paint = Painter(self.settings.palette, predictor.shown_score, rays, from_above)
        convert = _as_sample if return_datasamples else _as_dict

        def report(results: Sequence[Result]) -> dict[str, Any]:
            pictures = [paint(result).picture for result in results if return_vis]
            return dict(predictions=list(map(convert, results)), visualization=pictures)

        results = self._results(predictor, source, batch_size)
        if not isinstance(source, Photos):
            return (dict(report([r]), frame_id=r.frame.index, time=r.frame.time) for r in results)
        parts = [report([result]) for result in results]
        return {key: [x for part in parts for x in part[key]] for key in report([])}

    def _results(self, predictor: Predictor, source: Source, batch_size: int) -> Iterator[Result]:
        with closing(source):
            results = predictor.results(source.frames(), batch_size)
            yield from (
                track(results, 'Predicting', source.length) if self.show_progress else results
            )
