"""What `tools/predict.py` does: one source through one predictor into one folder."""

import logging
import os
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from .. import progress
from ..errors import InputError, require_choice
from ..files import sole_writer
from ..pairing import list_files
from ..tracking.plan import INTERVAL, Totals
from ..window import Window
from .inferencer import PolygonInferencer
from .out_folder import OutFolder, catch_up, close_all, describe
from .painting import Painter, drawn, require_pose
from .predictor import Predictor
from .results import Frame, Result, Stage, Writer
from .sources import Failed, Stills
from .threads import behind
from .writers import FORMATS, Output
from .writers.coco import JSON_NAME

# Of a run in which nothing could be done.
MAX_FAILURES_SHOWN = 10
logger = logging.getLogger('mmcrrs')


@dataclass
class PredictionReport:
    """What a run wrote.

    Attributes:
        images: how many images or frames the files hold.
        detections: how many the JSON file holds.
        failures: a message for each input that could not be read in full.
        passed_over: the names in the input folder that are not images.
        modes: how many images got each mode of views.
        resumed: how many of the images an earlier run had done.
        dropped: how many frames of a live source were passed over, to keep up.
        counts: how often each `(region, event)` happened.
    """

    images: int = 0
    detections: int = 0
    failures: list[str] = field(default_factory=list)
    passed_over: list[str] = field(default_factory=list)
    modes: Counter[str] = field(default_factory=Counter)
    resumed: int = 0
    dropped: int = 0
    counts: Totals = field(default_factory=dict)


def _with_poses(frames: Iterable[Frame], failed: Failed) -> Iterator[Frame]:
    for frame in frames:
        try:
            yield require_pose(frame)
        except InputError as error:
            if frame.time is not None:
                raise
            failed(error)


def _recall(output: Output, predictor: Predictor, writers: Sequence[Any]) -> None:
    """Bring the parts that keep state to where they were when the earlier run stopped."""
    steps = [part.recall for part in (*predictor.stages, *writers) if hasattr(part, 'recall')]
    if output.kept and (steps or predictor.viewer.mode == 'auto'):
        for result in progress.track(output.earlier(), 'Recalling', output.kept):
            frame, files = result.frame, output.source.files
            path = Path(files[0].parent, frame.record['file_name']) if len(files) > 1 else None
            camera = predictor.cameras.of(path or next(iter(files), None), frame.size, frame.circle)
            if 'attitude' in frame.record or frame.size in predictor.viewer.expected:
                predictor.viewer.expected[frame.size] = frame.attitude
            result = replace(
                result, frame=replace(frame, camera=camera), mode=predictor.viewer.mode
            )
            for step in steps:
                result = step(result) or result


def run_prediction(
    inferencer: PolygonInferencer,
    source: str | Path | int,
    out_dir: str | Path,
    *,
    score_thr: float | None = None,
    batch_size: int = 1,
    pictures: bool = True,
    rays: bool = False,
    from_above: bool = False,
    overwrite: bool = False,
    resume: bool = False,
    show: bool = False,
    formats: Collection[str] = (),
    track: bool | None = None,
    regions: str | Path | None = None,
    looking: str | None = None,
    interval: float = INTERVAL,
    fps: float | None = None,
    stages: Sequence[Stage] = (),
    writers: Sequence[Writer] = (),
) -> PredictionReport:
    """Write `predictions.json`, and `pictures/` or `predictions.mp4`. A stopped run keeps its work.

    Args:
        inferencer: the model.
        source: an image, a folder of images, a video, a camera's index or the URL of a stream.
        out_dir: where to write.
        score_thr: the least score in all outputs. By default the JSON file holds all that
            `test.py` would score, and the others only the confident detections.
        batch_size: images at a time.
        pictures: write the pictures or the video.
        rays: draw each polygon's centre and rays too.
        from_above: beside each picture, draw where the objects touch the ground. It needs a pose.
        overwrite: replace the outputs of an earlier run, and remove its pictures.
        resume: go on with an earlier run, if there is one.
        show: show the pictures in a window. Closing it stops the run.
        formats: further files to write, by their names in `FORMATS`.
        track, regions, looking, interval: tracking and counting, as in `predict.py`. The default
            of the first three is the inferencer's.
        fps: take a folder's images as the frames of a video with this rate.
        stages: your own, which come before tracking. One with a method `recall` is first given
            each result of the run that is resumed.
        writers: your own. They are called in another thread, and closed however the run ends.
    """
    if not isinstance(inferencer, PolygonInferencer):
        raise InputError(f'expected a PolygonInferencer, got a {type(inferencer).__name__}')
    if not isinstance(source, str | os.PathLike | int):
        raise InputError(f'expected a path, a URL or an index, got a {type(source).__name__}')
    report, out, settings = PredictionReport(), Path(out_dir), inferencer.settings
    plan = inferencer.plan('mot' in formats or track, regions, looking, interval)
    changes = {} if score_thr is None else dict(score_thr=score_thr)
    stages = [*inferencer.options.get('stages', ()), *stages]
    predictor = inferencer.predictor(plan, stages=stages, **changes)
    paint = Painter(settings.palette, predictor.shown_score, rays, from_above)
    predictor.stages += [paint] * show  # A window needs the main thread.
    options = dict(pictures=pictures, rays=rays, from_above=from_above, formats=sorted(formats))
    makers = [FORMATS[require_choice('a format', name, tuple(FORMATS))].writer for name in formats]
    if plan.counts:
        from ..tracking.reports import CountWriter  # Numba is slow to import.

        counts = CountWriter(out, interval, pictures)
        makers.append(lambda _: counts)

    def failed(error: InputError) -> None:
        report.failures.append(str(error))

    def write(result: Result) -> None:
        result = paint(result) if pictures and not show else result
        for writer in (*writers, folder):
            writer.write(result)

    def finish(all_written: bool) -> None:
        close_all([*writers, folder], all_written and has_ended and not report.failures)
        if folder.coco and not has_ended:
            logger.warning(f'Stopped. {out} holds {folder.coco.images} frame(s); --resume goes on.')

    with ExitStack() as stack:
        window = stack.enter_context(Window()) if show else None
        stack.enter_context(sole_writer(out / JSON_NAME))
        if resume:
            catch_up(out)  # Before anything can fail, such as a camera that is gone.
        stills = None if fps is None else Stills(source, fps, settings, predictor.cameras)
        opened = stack.enter_context(closing(stills or predictor.open(source)))
        if plan.tracks and not opened.fps:
            raise InputError(
                'tracking needs a video. If these images are its frames, give their folder, and '
                'their rate with --fps.'
            )
        info = describe(predictor, options | plan.options)
        name = predictor.model.path.stem if predictor.model.path else Output.model
        classes, least = tuple(settings.classes), predictor.shown_score
        output = Output(out, opened, classes, least, info, model=name)
        folder, has_ended = OutFolder(output, makers, resume, overwrite), False
        _recall(folder.output, predictor, [counts] if plan.counts else [])
        frames: Iterable[Frame] = opened.frames(failed)
        if from_above and (pictures or show):
            frames = _with_poses(frames, failed)
        results = predictor.results(frames, batch_size, failed)
        with (
            behind(write, finish) as hand_over,
            closing(progress.track(results, 'Predicting', opened.length)) as bar,
        ):
            for result in bar:
                hand_over(result)
                report.modes[result.mode] += 1
                if window and not window.show(drawn(result)):
                    break
            else:
                has_ended = True
        if window and not opened.fps:
            window.wait()
    if not folder.coco:
        raise InputError('\n'.join(report.failures[:MAX_FAILURES_SHOWN]) or 'there was no frame')
    if opened.files and os.path.isdir(source):
        others = set(list_files(str(source), ('',))) - set(opened.files)
        report.passed_over = sorted(path.name for path in others)
    report.images, report.detections = folder.coco.images, folder.coco.annotations
    report.resumed, report.dropped = folder.output.kept, opened.notes.get('dropped', 0)
    report.counts = counts.totals() if plan.counts else {}
    return report
