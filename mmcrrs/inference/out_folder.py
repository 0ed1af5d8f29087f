"""A run's folder: what it may replace, what it goes on from, and the writers that fill it."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..likeness import file_digest
from ..outputs import RIG_LOG_NAME, check_outputs, refuse_other_run
from ..version import __version__
from .predictor import Predictor
from .results import Result, Writer
from .video import stored_frames
from .writers import Output, file_names
from .writers.coco import JSON_NAME, LOG_NAME, CocoWriter, PredictionLog
from .writers.pictures import VIDEO_NAME, picture_paths, picture_writer, remove_drawn

# No kill costs the video more frames than this.
MAX_KILLED_FRAMES = 1000
# What to say of the options whose values are digests.
_UNREADABLE = dict(model='another model', regions='other regions', video_digest='another input')


def describe(predictor: Predictor, others: Mapping[str, Any]) -> dict[str, Any]:
    """The `info` of a run. Its `options` are all that decides what the files hold but the input.

    `--resume` compares them. `others` are those that the predictor does not know.
    """
    model, settings = predictor.model, predictor.model.settings
    lens, pose = predictor.cameras.calibration, predictor.cameras.pose
    options = dict(
        model=model.path and model.path.is_file() and file_digest(model.path),
        score_thr=predictor.score_thr,
        views=predictor.viewer.mode,
        reuse=predictor.reuse,
        calibration=lens.name if isinstance(lens, Path) else lens and repr(lens),
        pose=pose and [*pose.quaternion, *pose.translation],
        fov=predictor.cameras.fov,
        vehicle=predictor.vehicle,
        classes=[settings.classes[label] for label in predictor.labels],
        standing=[settings.classes[label] for label in predictor.standing],
        **{key: getattr(settings, key) for key in ('max_per_img', 'nms_pre', 'top_k', 'bit_depth')},
        **others,
    )
    return dict(
        description=f'Predictions by mmcrrs {__version__}',
        score_thr=predictor.score_thr,
        model_score_thr=settings.score_thr,
        legacy_split=settings.history.legacy_split,
        options=json.loads(json.dumps(options)),
    )


def catch_up(folder: Path) -> None:
    """Bring `predictions.json` up to date with the log, if a run was killed before it could."""
    coco, log = folder / JSON_NAME, folder / LOG_NAME
    if log.exists() and not (coco.exists() and coco.stat().st_mtime > log.stat().st_mtime):
        PredictionLog(folder).publish()


def require_same_run(folder: Path, ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> None:
    """Refuse to go on from a run whose options were others."""
    for key, value in ours.items():
        if isinstance(value, dict) and isinstance(theirs.get(key), dict):
            require_same_run(folder, dict.fromkeys(theirs[key]) | value, theirs[key])
        elif theirs.get(key) != value:
            change = f'{key}={theirs.get(key)!r}, and this one has {value!r}'
            raise InputError(
                f'{folder}: the earlier run had {_UNREADABLE.get(key, change)}. Resume with '
                'the same input, model and options, or write elsewhere.'
            )


def frames_to_keep(video: Path, logged: int) -> int:
    """How many frames a log and its video share. A kill can leave them a few apart."""
    kept = min(logged, stored_frames(video))
    if kept < logged and (logged - kept > MAX_KILLED_FRAMES or not video.exists()):
        raise InputError(
            f'{video} is missing or damaged: it holds {kept} of {logged} frames, '
            'and going on would drop the detections of the rest. Put it back, or write '
            'elsewhere.'
        )
    return kept


class OutFolder:
    """A `Writer` of all a run's files. It changes nothing before it gets the first result.

    Args:
        makers: of the writers besides that of `predictions.json`.

    Attributes:
        output: what those writers are told.
        coco: the writer of `predictions.json`, once there is one.
    """

    def __init__(
        self,
        output: Output,
        makers: Sequence[Callable[[Output], Writer]],
        resume: bool,
        overwrite: bool,
    ) -> None:
        if resume and overwrite:
            raise InputError('pass either --resume or --overwrite')
        folder, source = output.folder, output.source
        refuse_other_run(folder / RIG_LOG_NAME)
        self.output, self._makers = output, makers
        self._pictures = output.info['options']['pictures']
        resume = resume and (folder / LOG_NAME).exists()
        paths = [
            folder / JSON_NAME,
            folder / LOG_NAME,
            *picture_paths(folder, source) * self._pictures,
            *(folder / name for name in file_names(output.info['options'])),
        ]
        if not (resume or overwrite) and (folder / LOG_NAME).exists():
            raise InputError(
                f'{folder} holds an earlier run: pass --resume to go on with it, pass --overwrite, '
                'or write elsewhere'
            )
        check_outputs(paths, source.files, overwrite or resume)
        if resume:
            self._go_on_from(PredictionLog(folder))
        self._writers: list[Writer] = []
        self.coco: CocoWriter | None = None

    def _go_on_from(self, log: PredictionLog) -> None:
        folder, source = self.output.folder, self.output.source
        ours = {**source.identity, **self.output.info['options']}
        require_same_run(folder, ours, {**log.info, **log.info.get('options', {})})
        kept = len(log)
        if self._pictures and source.fps:
            kept = frames_to_keep(folder / VIDEO_NAME, kept)
        source.skip(log.info, log.entries(kept))
        self.output = replace(self.output, kept=kept, earlier=partial(log.results, kept))

    def _start(self) -> CocoWriter:
        output, source = self.output, self.output.source
        if not output.kept and (output.folder / JSON_NAME).exists():
            remove_drawn(output.folder, source.files)
            with suppress(InputError):  # An earlier run's counts would pass for this run's too.
                for name in file_names(PredictionLog(output.folder).info.get('options', {})):
                    (output.folder / name).unlink(missing_ok=True)
        for make in [picture_writer] * self._pictures + list(self._makers):
            self._writers.append(make(output))
        info = {**output.info, **source.identity}
        coco = CocoWriter(output.folder, output.classes, info, output.kept, lambda: source.notes)
        self._writers.append(coco)  # Last, so that a frame in the log is in every other file.
        return coco

    def write(self, result: Result) -> None:
        self.coco = self.coco or self._start()
        for writer in self._writers:
            writer.write(result)

    def close(self, complete: bool) -> None:
        if self.output.kept and not self._writers:
            self.coco = self._start()
        close_all(self._writers, complete)


def close_all(writers: Sequence[Writer], complete: bool) -> None:
    """Close each in turn. After one has failed, the rest are closed as incomplete."""
    if writers:
        whole = False
        try:
            writers[0].close(complete)
            whole = complete
        finally:
            close_all(writers[1:], whole)
