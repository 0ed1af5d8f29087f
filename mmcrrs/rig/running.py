"""What `tools/rig.py` does: the inputs of one rig into one folder."""

import itertools
import json
import logging
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import shapely

from .. import progress
from ..errors import InputError
from ..files import sole_writer
from ..inference.out_folder import describe, frames_to_keep, require_same_run
from ..inference.threads import behind
from ..inference.video import VideoWriter
from ..inference.writers.coco import JSON_NAME
from ..inference.writers.pictures import PICTURE_FOLDER, VIDEO_NAME, remove_drawn
from ..outputs import check_outputs, refuse_other_run
from ..pixels import swap_colours
from ..tracking.plan import EVENTS_NAME, INTERVAL, SUMMARY_NAME, Plan, Totals
from ..tracking.regions import Region, Regions
from ..version import __version__
from ..visualization.picture_files import write_picture
from .files import ObjectLog, RigPainter, tracked_objects
from .moments import Feed
from .rig import Moment, Rig

logger = logging.getLogger('mmcrrs')


@dataclass
class RigReport:
    """What `run_rig` wrote.

    Attributes:
        moments: how many the files hold, of which an earlier run had done `resumed`.
        objects: the sum of the lengths of this run's lists. Several cameras saw `shared` of those.
        lacking: in how many moments each camera has no frame.
        failures: a message for each input that could not be read in full.
        counts: how often each `(region, event)` happened.
    """

    moments: int = 0
    resumed: int = 0
    objects: int = 0
    shared: int = 0
    lacking: Counter[str] = field(default_factory=Counter)
    failures: list[str] = field(default_factory=list)
    counts: Totals = field(default_factory=dict)


class _Folder:
    """All files of a run. It changes nothing before it gets the first moment."""

    def __init__(self, rig: Rig, feed: Feed, out: Path, pictures: bool, interval: float) -> None:
        self.rig, self.feed, self.out, self.log = rig, feed, out, ObjectLog(out)
        self.paint = RigPainter(rig) if pictures else None
        self.has_video = bool(pictures and feed.fps)
        self.video: VideoWriter | None = None
        self.lacking, self.has_ended = Counter[str](), False
        self.kept, self.has_begun, self.counts = 0, False, None
        if rig.counts:
            from ..tracking.reports import CountWriter  # Numba is slow to import.

            self.counts = CountWriter(out, interval, picture=False)
        options = dict(
            cameras={name: describe(own, {})['options'] for name, own in rig.predictors.items()},
            regions={name: own.digest() for name, own in rig.regions.items()},
            track=rig.tracks,
            fps=feed.fps,
            pictures=pictures,
            interval=interval if rig.counts else None,
            inputs=feed.identity,
        )
        self.info: dict[str, Any] = dict(
            description=f'Objects by mmcrrs {__version__}', started=time.time()
        )
        self.info['options'] = json.loads(json.dumps(options))

    def go_on(self) -> None:
        """Take up the earlier run's moments, tracks and counts."""
        lines = self.log.lines()
        earlier = next(lines, {}).get('info', {})
        require_same_run(self.out, self.info['options'], earlier.get('options', {}))
        heads = [{key: line[key] for key in ('moment', 'frames', 'digests')} for line in lines]
        self.info, self.kept = earlier, self.feed.still_done(heads)
        for line in heads[: self.kept]:
            self.lacking.update(self.rig.predictors.keys() - line['frames'].keys())
        if self.has_video:
            self.kept = frames_to_keep(self.out / VIDEO_NAME, self.kept)
        if self.rig.tracks and self.kept:
            from .following import Follower

            drawn, zones = (
                tuple(Region(name, shapely.from_wkb(shape)) for name, shape in own)
                for own in earlier['map']
            )
            self.rig.follower = follow = Follower(Regions(drawn, zones))
            for line in itertools.islice(self.log.lines(), 1, self.kept + 1):
                objects = tracked_objects(line, self.rig.model.settings.classes)
                _, on_map = follow(objects, line['time'])
                if self.counts:
                    self.counts.recall(on_map)

    def _begin(self) -> None:
        self.has_begun = True
        if self.kept:
            self.log.cut(self.kept)
        else:
            if self.log.path.exists():
                remove_drawn(self.out, self.feed.files)
                for name in (EVENTS_NAME, SUMMARY_NAME):
                    (self.out / name).unlink(missing_ok=True)
            regions = self.rig.follower.regions if self.rig.follower else Regions()
            on_map = [[(n, s.wkb_hex) for n, s in own] for own in (regions.lines, regions.zones)]
            self.log.begin(dict(self.info, map=on_map))
        if self.paint and self.feed.fps:
            self.video = VideoWriter(self.out / VIDEO_NAME, self.feed.fps, self.kept)

    def write(self, moment: Moment) -> None:
        if not self.has_begun:
            self._begin()
        if self.paint and self.video:
            self.video.write(self.paint(moment), moment.time or 0.0)
        elif self.paint:
            path = self.out / PICTURE_FOLDER / f'{moment.name}.jpg'
            write_picture(path, swap_colours(self.paint(moment)))
        if self.counts and moment.on_map:
            self.counts.write(moment.on_map)
        # Last, so that a moment in the log is in every other file.
        self.log.write(moment, list(self.rig.predictors), self.feed.digests(moment.name))
        self.kept += 1
        self.lacking.update(self.rig.predictors.keys() - moment.results.keys())

    def close(self, complete: bool) -> None:
        with ExitStack() as stack:
            if self.video:
                stack.callback(self.video.close)
            if self.counts:
                self.counts.close(complete)
        if self.has_begun and not self.has_ended:
            logger.warning(f'Stopped. {self.out} holds {self.kept} moment(s); --resume goes on.')


def run_rig(
    rig: Rig,
    inputs: Sequence[Any],
    out_dir: str | Path,
    *,
    fps: float | None = None,
    pictures: bool = True,
    interval: float = INTERVAL,
    overwrite: bool = False,
    resume: bool = False,
) -> RigReport:
    """Write `objects.jsonl`, the pictures or the video, and any counts. A stopped run keeps them.

    `inputs` and `fps` are as for `Rig.stream`, and the rest as for `run_prediction`. The rig must
    be new.
    """
    if resume and overwrite:
        raise InputError('pass either --resume or --overwrite')
    out, report = Path(out_dir), RigReport()
    refuse_other_run(out / JSON_NAME)
    interval = Plan(interval=interval).interval
    inputs = [inputs] if isinstance(inputs, str | Path) else inputs
    with closing(Feed(inputs, rig.predictors, fps)) as feed, sole_writer(ObjectLog(out).path):
        folder = _Folder(rig, feed, out, pictures, interval)
        paths = [folder.log.path, *[out / VIDEO_NAME] * folder.has_video]
        paths += [out / name for name in (EVENTS_NAME, SUMMARY_NAME) if rig.counts]
        paths += [out / PICTURE_FOLDER / f'{name}.jpg' for name in feed.names if pictures]
        resume = resume and folder.log.path.exists()
        if folder.log.path.exists() and not (resume or overwrite):
            raise InputError(f'{out} holds an earlier run: pass --resume or --overwrite')
        check_outputs(paths, feed.files, overwrite or resume)
        if resume:
            folder.go_on()
        report.moments = report.resumed = folder.kept
        moments = feed.moments(
            lambda e: report.failures.append(str(e)), folder.kept, folder.info['started']
        )
        left = len(feed.names) - folder.kept if feed.names else None
        with (
            behind(folder.write, folder.close) as hand_over,
            closing(progress.track(moments, 'Predicting', left)) as bar,
        ):
            for moment in map(rig.predict, bar):
                hand_over(moment)
                assert moment.objects.seen_by is not None
                report.moments, report.objects = (
                    report.moments + 1,
                    report.objects + len(moment.objects),
                )
                report.shared += int(((moment.objects.seen_by >= 0).sum(1) > 1).sum())
            folder.has_ended = True
    report.lacking = folder.lacking
    report.counts = folder.counts.totals() if folder.counts else {}
    return report
