"""Frames in, results out. Every way to predict comes through here."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..cameras.lens import Lens
from ..cameras.lookup import Cameras
from ..cameras.pose import Pose
from ..cameras.views import render
from ..detections import Detections
from ..errors import InputError, naming, require_count
from ..visualization.drawing import DRAWN_SCORE
from .merging import merge_views
from .model import Model, Picture, load_model
from .results import Frame, Result, Stage
from .reuse.camera import Reuse
from .sources import Arrays, Failed, Source, open_source, stop
from .stages import Ground, Keep, labels_of
from .viewing import Layout, Viewer


class Predictor:
    """Finds the objects in one camera's frames, and holds what lasts from one frame to the next.

    Args:
        model: a `Model`, which many predictors can share, or anything that `load_model` takes.
        views: 'whole', 'tiles', 'ceiling' or 'upright'. The default is 'whole' for a model of your
            own, and for 'street' it is 'auto': what suits each frame's size and calibration.
        calibration: a `Lens`, a calibration file, or a folder with one of each image's name. It can
            also be another predictor's `cameras`, which saves listing that folder again.
        pose: a `Pose`, or the camera's pitch and roll in degrees and its height in metres.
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
        classes: Collection[str] | None = None,
        standing: Collection[str] | None = None,
        score_thr: float | None = None,
        reuse: bool = True,
        stages: Iterable[Stage] = (),
    ) -> None:
        if not isinstance(calibration, Cameras):
            calibration = Cameras(calibration, pose)
        elif pose is not None:
            raise InputError("another predictor's cameras have their own pose")
        self.cameras: Cameras = calibration
        self.model = model if isinstance(model, Model) else load_model(model)
        settings = self.model.settings
        self.viewer = Viewer(settings, views)
        self.score_thr = settings.test_cfg(score_thr)['score_thr']
        self.labels = labels_of(settings.classes if classes is None else classes, settings.classes)
        self.shown_score = DRAWN_SCORE if score_thr is None else score_thr
        if standing is not None:
            standing = [settings.classes[i] for i in labels_of(standing, settings.classes)]
        ground = Ground(settings.classes, settings.standing if standing is None else standing)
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
        batch: list[tuple[Frame, Layout]] = []
        for frame in frames:
            try:
                with naming(frame.name):
                    batch.append((frame, self.viewer(frame)))
            except InputError as error:
                (failed if frame.time is None else stop)(error)
            if len(batch) == batch_size or frame.time is not None:  # A video's does not wait.
                yield from self._finish(batch)
                batch = []
        yield from self._finish(batch)

    def _finish(self, batch: Sequence[tuple[Frame, Layout]]) -> Iterator[Result]:
        for (frame, layout), merged in zip(batch, self._detect(batch), strict=True):
            result = Result(replace(frame, region=layout.region), merged, layout.mode)
            for stage in self.stages:
                if not isinstance(result := stage(result), Result):
                    raise InputError(f'the stage {stage!r} must return a Result')
            yield result

    def pictures(self, frame: Frame, layout: Layout) -> Iterator[Picture]:
        """What the network gets of a frame, each with its scale factors."""
        yield self.model.settings.frame(frame.pixels)
        for picture in render(layout.views, frame.pixels):
            yield picture, (1, 1)

    def _detect(self, batch: Sequence[tuple[Frame, Layout]]) -> Iterator[Detections]:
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
