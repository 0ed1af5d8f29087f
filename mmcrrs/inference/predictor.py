"""Frames in, results out. Every way to predict comes through here."""

import logging
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..cameras.body import stated_box
from ..cameras.lens import Lens
from ..cameras.lookup import Cameras
from ..cameras.pose import Pose
from ..cameras.views import render
from ..detections import Detections
from ..errors import InputError, naming, require_count
from ..geometry.rings import mostly_in
from ..tracking.ignoring import Ignore
from ..visualization.drawing import DRAWN_SCORE
from .compass import Compass
from .merging import merge_views
from .model import Model, Picture, load_model
from .results import Frame, Result, Stage
from .reuse.camera import Reuse
from .sources import Arrays, Failed, Source, open_source, stop
from .stages import Ground, Keep, labels_of
from .viewing import Layout, Viewer

logger = logging.getLogger('mmcrrs')
_Job = tuple[Frame, Layout]
# Until it is sure which way is up, `auto` holds back the results of this many image files.
HELD, HELD_BYTES = 10, 200e6


class _Trial(NamedTuple):
    frame: Frame
    job: _Job
    found: Detections
    compass: Compass


class Predictor:
    """Finds the objects in one camera's frames, and holds what lasts from one frame to the next.

    Args:
        model: a `Model`, which many predictors can share, or anything that `load_model` takes.
        views: 'whole', 'tiles', 'ceiling' or 'upright'. The default is 'whole' for a model of your
            own, and for 'street' it is 'auto': what suits the camera. See docs/views.md.
        calibration: a `Lens`, a calibration file, or a folder with one of each image's name. It can
            also be another predictor's `cameras`, which saves listing that folder again.
        pose: a `Pose`, or the camera's pitch and roll in degrees and its height in metres.
        fov: in the place of a calibration, the degrees that the lens spans across its image circle.
        vehicle: the x of the own vehicle's rear and front, its width and its height. Nothing on it
            is reported. The default is a usual car, if the pose is that of a car's camera.
        classes: the names of the only classes to report.
        standing: the names of the classes that stand on the ground, and so get `contacts`. The
            default is what the model states.
        score_thr: the least score. The default is the model's own, as in `test.py`.
        reuse: in frames that have a time, compute only what has changed. See docs/real-time.md.
        stages: each gets every result in turn, and gives it back, changed or not.

    Attributes:
        shown_score: the least score of what a person is to see: `score_thr`, or by default 0.3.
    """

    def __init__(
        self,
        model: Model | str | Path,
        *,
        views: str | None = None,
        calibration: Lens | str | Path | Cameras | None = None,
        pose: Pose | Sequence[float] | None = None,
        fov: float | None = None,
        vehicle: Sequence[float] | None = None,
        classes: Collection[str] | None = None,
        standing: Collection[str] | None = None,
        score_thr: float | None = None,
        reuse: bool = True,
        stages: Iterable[Stage] = (),
    ) -> None:
        if not isinstance(calibration, Cameras):
            calibration = Cameras(calibration, pose, fov)
        elif pose is not None or fov is not None:
            raise InputError("another predictor's cameras have their own pose and lens")
        self.cameras: Cameras = calibration
        self.model = model if isinstance(model, Model) else load_model(model)
        settings = self.model.settings
        self.vehicle = None if vehicle is None else stated_box(vehicle)
        stages = list(stages)
        ignored = [stage.ignored for stage in stages if isinstance(stage, Ignore)]
        self.viewer = Viewer(settings, views, self.cameras, self.vehicle, ignored)
        self.score_thr = settings.test_cfg(score_thr)['score_thr']
        self.labels = labels_of(settings.classes if classes is None else classes, settings.classes)
        self.shown_score = DRAWN_SCORE if score_thr is None else score_thr
        if standing is not None:
            standing = [settings.classes[i] for i in labels_of(standing, settings.classes)]
        standing = settings.standing if standing is None else standing
        ground = Ground(settings.classes, standing, self.vehicle)
        self.standing = ground.standing
        keep = Keep(self.score_thr, self.labels, settings.max_per_img)
        self.stages: list[Stage] = [ground, keep, *stages]
        self.reuse = reuse
        self._kept: Reuse | None = None
        self._count = 0

    def __call__(self, image: np.ndarray, time: float | None = None) -> Result:
        """The result for one BGR array. Give the frames of a video their `time`, in seconds."""
        (frame,) = Arrays([(image, time)], self.model.settings, self.cameras).frames()
        if time is not None:
            frame, self._count = replace(frame, index=self._count), self._count + 1
        return next(self.results([frame]))

    def open(self, source: Any) -> Source:
        """The `Source` for anything that `stream` takes."""
        return open_source(source, self.model.settings, self.cameras)

    def stream(self, source: Any, batch_size: int = 1) -> Iterator[Result]:
        """A result for each frame of a source, as it is asked for.

        Args:
            source: an image, a folder or a list of those; a video; a camera's index, or the URL of
                a stream; or an iterator of BGR arrays, or of pairs of an array and its time.
            batch_size: photos at a time. It does not change the results.
        """
        with closing(self.open(source)) as opened:
            yield from self.results(opened.frames(), batch_size)

    def results(
        self, frames: Iterable[Frame], batch_size: int = 1, failed: Failed = stop
    ) -> Iterator[Result]:
        """A result for each frame. `failed` gets the error of a photo that can have no views."""
        require_count('batch_size', batch_size)
        batch, held = list[_Job](), list[_Trial]()
        for frame in frames:
            try:
                with naming(frame.name):
                    job = self.viewer(frame)
            except InputError as error:
                (failed if frame.time is None else stop)(error)
                continue
            if compass := self.viewer.compass:  # Its objects have a say in the next one's views.
                yield from self._finish(batch)
                (found,), batch = self._detect([job]), []
                compass.learn(found[~mostly_in(found.polygons, job[1].ignored)], frame, self.model)
                held.append(_Trial(frame, job, found, compass))
                is_file = frame.path and frame.time is None
                size = sum(trial.frame.pixels.nbytes for trial in held)
                if is_file and not compass.is_sure and len(held) < HELD and size < HELD_BYTES:
                    continue
            else:
                batch.append(job)
            yield from map(self._settled, held)
            held = []
            if len(batch) == batch_size or frame.time is not None:  # A video's does not wait.
                yield from self._finish(batch)
                batch = []
        yield from map(self._settled, held)
        yield from self._finish(batch)

    def _settled(self, trial: _Trial) -> Result:
        """A frame is done again if the choice of which way is up has changed since."""
        frame, job, found, compass = trial
        if job[1].attitude != compass.attitude:
            (found,) = self._detect([job := self.viewer(frame)])
        if compass.said != compass.attitude and (compass.said or 'attitude' in job[0].record):
            logger.info(f'{frame.name}: the camera {compass.attitude}. Views: {job[1].mode}.')
            compass.said = compass.attitude
        return self._staged(job, found)

    def _staged(self, job: _Job, found: Detections) -> Result:
        result = Result(job[0], found, job[1].mode)
        for stage in self.stages:
            if not isinstance(result := stage(result), Result):
                raise InputError(f'the stage {stage!r} must return a Result')
        return result

    def _finish(self, batch: Sequence[_Job]) -> Iterator[Result]:
        return map(self._staged, batch, self._detect(batch))

    def pictures(self, frame: Frame, layout: Layout) -> Iterator[Picture]:
        """What the network gets of a frame, each with its scale factors."""
        yield self.model.settings.frame(layout.attitude.stand_up(frame.pixels))
        for picture in render(layout.views, frame.pixels):
            yield picture, (1, 1)

    def _detect(self, batch: Sequence[_Job]) -> Iterator[Detections]:
        """Each frame's detections, from all its views."""
        # Weaker detections have a say in the others' scores and contacts.
        plain = all(layout.region is None and not frame.camera.pose for frame, layout in batch)
        least = self.score_thr if plain else min(self.score_thr, self.model.settings.score_thr)
        alone = [item for item in batch if item[0].time is None or not self.reuse]
        pictures = [picture for item in alone for picture in self.pictures(*item)]
        found = iter(self.model.detect(pictures, least, len(alone)))
        for frame, layout in batch:
            if frame.time is None or not self.reuse:
                views = [next(found) for _ in range(1 + len(layout.views))]
                yield views[0] if layout.region is None else merge_views(layout, views)
            else:
                yield self._detect_again(frame, frame.time, layout, least)

    def _detect_again(self, frame: Frame, time: float, layout: Layout, least: float) -> Detections:
        kept, self._kept = self._kept, None  # An error or Ctrl-C can leave it half up to date.
        if not (kept and kept.goes_on(frame.size, layout, least, time)):
            kept = Reuse(self.model, frame.size, layout, least)
        found, self._kept = kept(frame, time), kept
        return found
