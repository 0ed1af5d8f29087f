"""Frames of several cameras in, one scene out."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..detections import NO_TRACK
from ..errors import InputError
from ..inference.model import Model, load_model
from ..inference.predictor import Predictor
from ..inference.results import Result
from ..inference.sources import stop
from ..tracking.ignoring import Ignore
from ..tracking.regions import Regions
from .fusing import UNSEEN, Objects, fuse
from .moments import Feed, Frames

if TYPE_CHECKING:
    from ..tracking.counting import Counts
    from .following import Follower

# A detection with this score can carry a track on.
FAINT = 0.1


@dataclass(frozen=True, eq=False)
class Moment:
    """What a rig sees at one time.

    Attributes:
        results: by the name of each camera that has a frame. With tracks, each detection has the
            id of its object.
        on_map: with tracks, the objects as the tracker and the counter have seen them.
    """

    name: str
    time: float | None
    objects: Objects
    results: Mapping[str, Result]
    on_map: Result | None = None

    @property
    def counts(self) -> 'Counts | None':
        """The events and totals, if there are lines or zones."""
        return self.on_map.extras.get('counts') if self.on_map else None


class Rig:
    """Finds the objects around several cameras whose poses share one frame of reference.

    Args:
        model: as for a `Predictor`.
        cameras: by each one's name, its calibration, or a dict of `Predictor`'s arguments for it.
        track: give each object an id that lasts from camera to camera. They must stand still.
        regions: by a camera's name, a LabelMe file drawn on its frame. Its `ignore` and `private`
            areas are that camera's. Its lines and zones count for all, and imply `track`.
        **options: `Predictor`'s, for all cameras. `score_thr` is 0.3 by default.

    Attributes:
        predictors: by the cameras' names, in the order of the columns of `seen_by`.
    """

    def __init__(
        self,
        model: Model | str | Path,
        cameras: Mapping[str, Any],
        *,
        track: bool = False,
        regions: Mapping[str, str | Path] | None = None,
        **options: Any,
    ) -> None:
        if not isinstance(cameras, Mapping) or not cameras:
            raise InputError('cameras must be a dict from names to calibrations')
        self.regions = {name: Regions.read(path) for name, path in (regions or {}).items()}
        for name in self.regions.keys() - cameras.keys():
            raise InputError(
                f'{self.regions[name].source}: there is no camera {name!r}. Name it after the one '
                f'that it was drawn on: {", ".join(cameras)}'
            )
        self.model = model if isinstance(model, Model) else load_model(model)
        self.predictors: dict[str, Predictor] = {}
        for name, own in cameras.items():
            own = options | (dict(own) if isinstance(own, Mapping) else dict(calibration=own))
            ignore = [Ignore(self.regions[name])] if name in self.regions else []
            own['stages'] = [*ignore, *own.get('stages', ())]
            self.predictors[name] = Predictor(self.model, **own)
        self.counts = any(own.lines or own.zones for own in self.regions.values())
        self.tracks = track or self.counts
        self.follower: Follower | None = None
        self._count = 0

    @cached_property
    def shown_score(self) -> float:
        """The least score of an object that is in no track."""
        return min(own.shown_score for own in self.predictors.values())

    def __call__(self, images: Mapping[str, np.ndarray], time: float | None = None) -> Moment:
        """The scene in BGR arrays, by their cameras' names. Tracks need the `time`, in seconds."""
        if not (isinstance(images, Mapping) and images and images.keys() <= self.predictors.keys()):
            raise InputError(f'expected a dict of arrays, for some of {list(self.predictors)}')
        results = {name: self.predictors[name](image, time) for name, image in images.items()}
        self._count += 1
        return self.join(str(self._count - 1), time, results)

    def stream(
        self, inputs: str | Path | Sequence[Any], fps: float | None = None
    ) -> Iterator[Moment]:
        """Each moment of one folder with all cameras' images, or of one input for each camera."""
        inputs = [inputs] if isinstance(inputs, str | Path) else inputs
        with closing(Feed(inputs, self.predictors, fps)) as feed:
            yield from map(self.predict, feed.moments(stop))

    def predict(self, moment: Frames) -> Moment:
        """The scene in one moment's frames."""
        for frame in moment.frames.values():
            _require_pose(frame.name, frame.camera.pose)
        results = {
            name: next(self.predictors[name].results([frame]))
            for name, frame in moment.frames.items()
        }
        return self.join(moment.name, moment.time, results)

    def join(self, name: str, time: float | None, results: Mapping[str, Result]) -> Moment:
        """The scene in one moment's results."""
        places: dict[object, str] = {}
        for camera, result in results.items():
            _require_pose(camera, pose := result.frame.camera.pose)
            if (other := places.setdefault(pose, camera)) != camera:
                raise InputError(
                    f'the cameras {other} and {camera} have one pose. Give each its own place: in '
                    'its extrinsic, or with --pose and --place'
                )
        least = min(self.shown_score, FAINT) if self.tracks else self.shown_score
        objects = fuse([results.get(camera) for camera in self.predictors], least)
        if not self.tracks:
            return Moment(name, time, objects, results)
        if time is None:
            raise InputError('tracking needs times. For images, give their rate with --fps.')
        objects, on_map = self._follower(results)(objects, time)
        assert objects.track_ids is not None and objects.seen_by is not None
        tracked = {}
        for camera, rows in zip(self.predictors, objects.seen_by.T, strict=True):
            if own := results.get(camera):
                ids = np.full(len(own.detections), NO_TRACK)
                ids[rows[rows != UNSEEN]] = objects.track_ids[rows != UNSEEN]
                tracked[camera] = replace(own, detections=replace(own.detections, track_ids=ids))
        shown = (objects.track_ids > 0) | (objects.scores >= self.shown_score)
        return Moment(name, time, objects[shown], tracked, on_map)

    def _follower(self, results: Mapping[str, Result]) -> 'Follower':
        if self.follower is None:
            from .following import Follower, map_regions  # Numba is slow to import.

            for name in self.regions.keys() - results.keys():
                raise InputError(f'the first moment needs a frame of {name}, which has regions')
            drawn = [(own, results[name].frame) for name, own in self.regions.items()]
            self.follower = Follower(map_regions(drawn))
        return self.follower


def _require_pose(name: str, pose: object) -> None:
    if not pose:
        raise InputError(
            f"{name}: a rig's camera needs a lens and a pose: a calibration with an extrinsic, or "
            '--fov, --pose and --place'
        )
