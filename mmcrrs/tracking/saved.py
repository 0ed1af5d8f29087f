"""What `tools/track.py` does: the tracks and counts of a saved file."""

import itertools
import json
import marshal
import shutil
import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec

from .. import progress
from ..cameras.lens import Lens
from ..cameras.lookup import Cameras
from ..cameras.pose import Pose
from ..errors import InputError, naming, require_choice, require_positive
from ..files import atomic_path, sole_writer
from ..inference.out_folder import close_all
from ..inference.results import Result, Writer
from ..inference.stages import labels_of
from ..inference.threads import behind
from ..inference.writers import file_names
from ..inference.writers.coco import JSON_NAME, LOG_NAME, annotations_of
from ..outputs import RIG_LOG_NAME, check_outputs, refuse_other_run
from .counting import Counter
from .hindsight import in_hindsight
from .ignoring import Ignore
from .mot import MotWriter
from .plan import INTERVAL, Plan, Totals
from .recording import Recording, SavedDetections
from .reports import CountWriter

BATCH = 100


@dataclass
class TrackReport:
    """What `track_file` wrote.

    Attributes:
        images, tracks: how many the file has.
        filled: how many shapes were added to fill gaps.
        timed: whether the frames had times. If not, they were taken to come ten a second.
        counts: how often each `(region, event)` happened.
    """

    images: int = 0
    tracks: int = 0
    filled: int = 0
    timed: bool = True
    counts: Totals = field(default_factory=dict)


def _text(value: Any) -> bytes:
    """ASCII, since pycocotools opens a file in the locale's encoding. msgspec is the faster."""
    try:
        if (text := msgspec.json.encode(value)).isascii():
            return text
    except UnicodeError:
        pass
    return json.dumps(value).encode()


class _TrackedFile:
    """Writes the recording's own entries, each with a `track_id`, and those that fill gaps."""

    def __init__(self, path: Path, recording: Recording, options: dict[str, Any]) -> None:
        self.report, self._recording = TrackReport(timed=recording.timed), recording
        self._options, self._held, self._comma = options, ExitStack(), b''
        self._file = self._held.enter_context(
            self._held.enter_context(atomic_path(path)).open('wb')
        )
        self._images = self._held.enter_context(tempfile.TemporaryFile(dir=path.parent))  # noqa: SIM115
        self._file.write(b'{"annotations": [')

    def _annotations(self, result: Result) -> list[dict[str, Any]]:
        found, recording, report = result.detections, self._recording, self.report
        assert isinstance(found, SavedDetections) and found.entries is not None
        assert found.track_ids is not None
        real, ids = len(found) - result.extras['filled'], found.track_ids.tolist()
        entries = list(map(marshal.loads, found.entries[:real]))
        if real < len(found):
            first_id = recording.last_id + report.filled + 1
            fills = annotations_of(found[real:], result.frame.record['id'], first_id)
            entries += [dict(entry, interpolated=True) for entry in fills]
        for entry, label, track in zip(entries, found.labels.tolist(), ids, strict=True):
            entry['category_id'] = recording.category_ids[label]
            entry['track_id'] = track if track > 0 else None
        report.filled, report.tracks = report.filled + len(found) - real, max([report.tracks, *ids])
        return entries

    def write(self, result: Result) -> None:
        frame = result.frame
        if entries := self._annotations(result):
            self._file.write(b'%b\n%b' % (self._comma, _text(entries)[1:-1]))
            self._comma = b','
        when = dict(time=round(frame.time or 0, 6)) if self._recording.timed else {}
        image = _text({**frame.record, 'frame_id': frame.index, **when})
        self._images.write(b'%b\n%b' % (b',' * bool(self.report.images), image))
        self.report.images += 1

    def close(self, complete: bool) -> None:
        info = self._recording.info
        info = dict(info, tracking=self._options, complete=complete and info.get('complete', True))
        with self._held:
            self._file.write(b'\n],\n"images": [')
            self._images.seek(0)
            shutil.copyfileobj(self._images, self._file)
            self._file.write(b'\n],\n%b\n' % _text(dict(self._recording.head, info=info))[1:])


def _results(
    recording: Recording, plan: Plan, cameras: Cameras, classes: Collection[str] | None
) -> Iterator[Result]:
    """The frames with their cameras, and without what is not to be tracked."""
    wanted = None if classes is None else labels_of(classes, recording.classes)
    options, ignore = recording.info.get('options'), Ignore(plan.regions)
    has_lens = cameras.calibration or cameras.fov
    mode = options.get('views', 'whole') if isinstance(options, dict) else 'whole'
    for result in progress.track(recording.results(), 'Tracking', recording.length):
        frame, found = result.frame, result.detections
        if (plan.inputs or has_lens) and min(frame.size) < 1:
            raise InputError(f'{recording.path}: image {frame.record["id"]!r} states no size')
        if has_lens:
            with naming(recording.path):
                camera = cameras.of(frame.record.get('file_name'), frame.size, frame.circle)
            frame = replace(frame, camera=camera)
        if wanted is not None:
            found = found[[label in wanted for label in found.labels.tolist()] or slice(0)]
        yield ignore(Result(frame, found, mode))


def _earlier_files(path: Path) -> list[Path]:
    """The other files that were written with this one, if `track_file` wrote it."""
    with path.open('rb') as file:
        file.seek(max(path.stat().st_size - (1 << 16), 0))
        rest = file.read().decode(errors='replace').rpartition('"tracking":')[2]
    try:
        return [
            path.with_name(n) for n in file_names(json.JSONDecoder().raw_decode(rest.strip())[0])
        ]
    except (ValueError, AttributeError, TypeError):
        return []


def _write_all(results: Iterator[Result], writers: Sequence[Writer]) -> None:
    """However it stops, all the files hold the same frames. Threads take turns best in batches."""
    has_ended = False

    def write(batch: list[Result]) -> None:
        for result, writer in itertools.product(batch, writers):
            writer.write(result)

    with behind(write, lambda well: close_all(writers, well and has_ended)) as hand_over:
        while batch := list(itertools.islice(results, BATCH)):
            hand_over(batch)
        has_ended = True


def track_file(
    predictions: str | Path,
    out_dir: str | Path,
    *,
    regions: str | Path | None = None,
    interval: float = INTERVAL,
    looking: str = 'auto',
    fps: float | None = None,
    classes: Collection[str] | None = None,
    calibration: Lens | str | Path | None = None,
    pose: Pose | Sequence[float] | None = None,
    fov: float | None = None,
    formats: Collection[str] = (),
    overwrite: bool = False,
) -> TrackReport:
    """Write a COCO file from any detector again, with a `track_id` for each detection.

    Args:
        predictions: its images are the frames of one video, with a `frame_id` or a `time`.
        out_dir: where to write `predictions.json`, and with regions the counts.
        regions: a LabelMe file of lines and zones.
        interval: the seconds that a row of `summary.csv` covers.
        looking: 'down' for a camera on the ceiling, 'ahead' for an upright picture, or 'auto'.
        fps: frames a second, in the place of the file's times.
        classes: the names of the only classes to keep.
        calibration, pose, fov: as for a `Predictor`. They say more exactly where objects stand.
        formats: 'mot' also writes `tracks.txt`.
        overwrite: replace the outputs of an earlier run.
    """
    if fps is not None:
        require_positive('fps', fps)
    plan, cameras = Plan(True, regions, looking, interval), Cameras(calibration, pose, fov)
    out, formats = Path(out_dir), [require_choice('a format', name, ('mot',)) for name in formats]
    options = dict(plan.options, formats=formats)
    paths = [out / name for name in (JSON_NAME, *file_names(options))]
    refuse_other_run(out / RIG_LOG_NAME)
    check_outputs(paths, [Path(predictions), *plan.inputs], overwrite)
    if (out / LOG_NAME).exists():
        raise InputError(f'{out} holds a run of predict.py: write elsewhere')
    with sole_writer(paths[0]), closing(Recording(predictions, fps, out)) as recording:
        if plan.counts and not recording.timed:
            raise InputError(f'{predictions}: its images have no time, so counting needs --fps')
        results = in_hindsight(_results(recording, plan, cameras, classes))
        if plan.counts:
            results = map(Counter(plan.regions, looking), results)
        first = next(results)  # A failed start changes nothing.
        for path in _earlier_files(paths[0]) if paths[0].exists() else ():
            path.unlink(missing_ok=True)
        tracked, counts = _TrackedFile(paths[0], recording, options), CountWriter(out, interval)
        writers: list[Writer] = [*[counts] * plan.counts, *[MotWriter(out) for _ in formats[:1]]]
        writers.append(tracked)
        _write_all(itertools.chain([first], results), writers)
    return replace(tracked.report, counts=counts.totals())
