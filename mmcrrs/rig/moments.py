"""Which frames of a rig's cameras belong together."""

import os
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import count, islice
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import InputError, require_positive
from ..inference.predictor import Predictor
from ..inference.results import Frame
from ..inference.sources import Failed, Live, Photos, Source, list_images, stop
from ..inference.video import is_live
from ..likeness import file_digest
from ..pairing import natural_key


class Frames(NamedTuple):
    """A moment's name and time, and its frames by their cameras' names."""

    name: str
    time: float | None
    frames: Mapping[str, Frame]


def _in_order(paths: Sequence[Path]) -> list[Path]:
    return sorted(paths, key=lambda path: natural_key(path.name))


def folder_moments(folder: Path) -> dict[str, dict[str, Path]]:
    """The images of a folder, by moment and camera. Each is named `MOMENT_CAMERA`.

    If no two share a moment's name, as in WoodScape, a moment lasts until a camera comes again.
    """
    named = []
    for path in _in_order(list_images(folder)):
        if not (match := re.fullmatch('(.+)_(.+)', path.stem)):
            raise InputError(
                f"{path}: in a rig's folder, a name is MOMENT_CAMERA, as in 001_FV.png"
            )
        named.append((match[1], match[2], path))
    is_shared = len({moment for moment, _, _ in named}) < len(named)
    moments, last = dict[str, dict[str, Path]](), ''
    for moment, camera, path in named:
        if is_shared or not moments or camera in moments[last]:
            last = moment
        if (other := moments.setdefault(last, {}).setdefault(camera, path)) != path:
            raise InputError(f'{path} and {other} are both from one camera at one moment')
    return moments


def camera_names(inputs: Sequence[Any]) -> list[str]:
    """As in a single folder's images. Or else each input's name or, failing that, its number."""
    if len(inputs) == 1:
        if not os.path.isdir(inputs[0]):
            raise InputError('a rig needs an input for each camera, or one folder with all of them')
        moments = folder_moments(Path(inputs[0])).values()
        return list(dict.fromkeys(camera for own in moments for camera in own))
    names = ['' if is_live(own) else Path(own).absolute().stem for own in inputs]
    return [n if n and names.count(n) == 1 else str(i) for i, n in enumerate(names, 1)]


def _stills(
    moments: Mapping[str, Mapping[str, Path]],
    predictors: Mapping[str, Predictor],
    fps: float | None,
    done: int,
    failed: Failed,
) -> Iterator[Frames]:
    for index, (name, paths) in list(enumerate(moments.items()))[done:]:
        seconds = None if fps is None else index / fps
        frames, errors = {}, list[InputError]()
        for camera, path in paths.items():
            own = predictors[camera]
            for frame in Photos([path], own.model.settings, own.cameras).frames(errors.append):
                frames[camera] = replace(frame, time=seconds)
        for error in errors:
            (failed if frames else stop)(error)
        yield Frames(name, seconds, frames)


def _videos(sources: Mapping[str, Source], failed: Failed) -> Iterator[Frames]:
    """A moment for each frame of the slowest, with each other's frame of that time."""
    feeds = {name: source.frames(failed) for name, source in sources.items()}
    for index in count():
        frames = {name: frame for name, feed in feeds.items() if (frame := next(feed, None))}
        if not frames:
            return
        now = max(frame.time or 0 for frame in frames.values())
        for name in frames:
            early = now - 0.5 / (sources[name].fps or 1)
            while (frames[name].time or 0) < early and (later := next(feeds[name], None)):
                frames[name] = later
        yield Frames(str(index), now, frames)


def _streams(
    sources: Mapping[str, Source], started: float, done: int, failed: Failed
) -> Iterator[Frames]:
    """The newest frame of each, at the time by the clock."""
    feeds = [source.frames(failed) for source in sources.values()]
    before, start = time.time() - started, time.monotonic()
    for index, frames in enumerate(zip(*feeds, strict=False), done):
        now = before + time.monotonic() - start
        yield Frames(str(index), now, dict(zip(sources, frames, strict=True)))


class Feed:
    """The frames of all cameras. Close it after use.

    Args:
        inputs: one folder with all the images, or one input for each predictor. That is an image,
            a folder, a video or a stream.
        fps: takes images for the frames of videos with this rate.

    Attributes:
        files: those that it reads.
        names: those of the moments, if it reads images.
        identity: what tells its videos or streams from others.
        fps: the usual moments a second, or None for photos.
    """

    def __init__(
        self, inputs: Sequence[Any], predictors: Mapping[str, Predictor], fps: float | None = None
    ) -> None:
        if fps is not None:
            require_positive('fps', fps)
        self._predictors, self.fps = predictors, fps
        self._stills: dict[str, dict[str, Path]] = {}
        with ExitStack() as held:
            self._sources: dict[str, Source] = {}
            if len(inputs) == 1:
                self._stills = folder_moments(Path(inputs[0]))
            elif len(inputs) != len(predictors):
                raise InputError(f'there are {len(predictors)} cameras, but {len(inputs)} inputs')
            else:
                for (name, predictor), own in zip(predictors.items(), inputs, strict=True):
                    self._sources[name] = held.enter_context(closing(predictor.open(own)))
                self._line_up()
            self.close = held.pop_all().close
        self.files = [path for source in self._sources.values() for path in source.files] or [
            path for paths in self._stills.values() for path in paths.values()
        ]
        self.names = list(self._stills)
        self.identity = [source.identity for source in self._sources.values()]
        for name in {name for own in self._stills.values() for name in own} - set(predictors):
            raise InputError(f'{inputs[0]} has images of {name!r}, which is no camera of the rig')

    def digests(self, moment: str) -> dict[str, str]:
        """Of a moment's image files, by their cameras."""
        paths = self._stills.get(moment, {})
        return {camera: file_digest(path) for camera, path in paths.items() if path.is_file()}

    def still_done(self, lines: Sequence[Mapping[str, Any]]) -> int:
        """How many of an earlier run's first moments stand. A new or mended image ends them."""
        if not self._stills:
            return len(lines)
        done = 0
        for index, line in enumerate(lines):
            now = self.digests(line['moment'])
            for camera, name in line['frames'].items():
                if now.get(camera) != line['digests'][camera]:
                    raise InputError(f'{name} has changed since the earlier run: pass --overwrite')
            done += done == index and (self.names[index], now) == (line['moment'], line['digests'])
        return done

    def _line_up(self) -> None:
        sources = self._sources.values()
        if len({type(source) for source in sources}) > 1:
            raise InputError("a rig's inputs must all be images, all videos or all streams")
        if not isinstance(next(iter(sources)), Photos):
            if self.fps:
                raise InputError('--fps is for images: a video has its own times')
            self.fps = min(source.fps or 1 for source in sources)
        elif len(set((counts := {n: len(s.files) for n, s in self._sources.items()}).values())) > 1:
            raise InputError(f'each camera must have as many images, but they have {counts}')
        else:
            rows = zip(*(_in_order(source.files) for source in sources), strict=True)
            self._stills = {
                f'{index:06d}': dict(zip(self._sources, row, strict=True))
                for index, row in enumerate(rows)
            }

    def moments(
        self, failed: Failed, done: int = 0, started: float | None = None
    ) -> Iterator[Frames]:
        """Those after the first `done`. A stream's time counts from `started`, in Unix seconds."""
        if self._stills:
            return _stills(self._stills, self._predictors, self.fps, done, failed)
        if any(isinstance(own, Live) and not own.length for own in self._sources.values()):
            return _streams(self._sources, started or time.time(), done, failed)
        return islice(_videos(self._sources, failed), done, None)
