"""The stage that draws a result."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ..cameras.pose import Pose
from ..detections import Detections
from ..errors import InputError
from ..pixels import swap_colours
from ..visualization.drawing import DRAWN_SCORE, Colour, draw_detections, palette_for, track_colour
from ..visualization.from_above import draw_from_above, fitting_reach
from .results import Frame, Result

if TYPE_CHECKING:
    from ..tracking.drawing import TrackPainter


def require_pose(frame: Frame) -> Frame:
    """Refuse to map a frame whose camera has no pose."""
    if not frame.camera.pose:
        raise InputError(
            f'{frame.name}: a view from above needs a calibration and a pose: its extrinsic, or '
            '--pose PITCH ROLL HEIGHT. --fov can stand in for the calibration.'
        )
    return frame


def drawn(result: Result) -> np.ndarray:
    """The picture of a result that has passed a `Painter`."""
    assert result.picture is not None
    return result.picture


class Mapper:
    """Draws maps. A photo's fits its scene, and a video's only widens, so that it is steady."""

    def __init__(self) -> None:
        self._reach = 0.0

    def __call__(
        self,
        found: Detections,
        colours: Sequence[Colour],
        poses: Sequence[Pose],
        side: int,
        time: float | None,
        lines: Sequence[np.ndarray] = (),
    ) -> np.ndarray:
        """As `draw_from_above`."""
        assert found.contacts is not None and found.uncertainties is not None
        places = found.contacts, found.uncertainties
        self._reach = max(fitting_reach(*places, poses), 0 if time is None else self._reach)
        names = found.names.tolist()
        if found.track_ids is not None:
            names = [f'{name} {track}:' for name, track in zip(names, found.track_ids, strict=True)]
        return draw_from_above(*places, names, colours, poses, side, self._reach, lines)


@dataclass(frozen=True)
class Painter:
    """Gives each result its `picture`: a copy of the frame with the polygons on it.

    Where there are tracks it draws those alone, whatever their scores, and any regions.

    Args:
        palette: an RGB colour for each class.
        least: the least score that is drawn.
        rays: also draw each polygon's centre and rays.
        from_above: add a map of the contacts beside the frame. It needs a pose.
    """

    palette: Sequence[Colour] | None = None
    least: float = DRAWN_SCORE
    rays: bool = False
    from_above: bool = False
    _map: Mapper = field(default_factory=Mapper, init=False, repr=False, compare=False)

    @cached_property
    def _draw_tracks(self) -> 'TrackPainter':
        from ..tracking.drawing import TrackPainter  # Numba is slow to import.

        return TrackPainter()

    def __call__(self, result: Result) -> Result:
        frame, found, picture = result.frame, result.detections, swap_colours(result.frame.pixels)
        if found.track_ids is None:
            palette = palette_for(len(found.classes), self.palette)
            found = found[found.scores >= self.least]
            colours = [palette[label] for label in found.labels]
            picture = draw_detections(picture, found, palette, self.rays)
        else:
            ids, found = found.track_ids, found[found.track_ids > 0]
            colours = [track_colour(track) for track in ids[ids > 0].tolist()]
            picture = self._draw_tracks(picture, result, self.rays)
        if self.from_above:
            pose = require_pose(frame).camera.pose
            assert pose
            plan = self._map(found, colours, [pose], len(picture), frame.time)
            picture = np.hstack([picture, plan])
        return replace(result, picture=swap_colours(picture))
