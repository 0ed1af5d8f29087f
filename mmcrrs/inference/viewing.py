"""Which views a frame gets."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import shapely

from ..cameras import layouts
from ..cameras.attitude import AHEAD, DOWN, USUAL_FOV, Attitude, lens_from_circle
from ..cameras.body import Box, own_body
from ..cameras.image_circle import Circle, find_circle, seen_region, still_holds
from ..cameras.lens import Lens
from ..cameras.lookup import Camera, Cameras
from ..cameras.views import View
from ..errors import InputError, require_choice
from .compass import Compass
from .results import Frame
from .settings import Settings

# `auto` takes tiles for a frame that is this many times the size of the model's input.
TILED_FROM = 1.25
# From this pitch on, it takes a camera with a pose for one on the ceiling.
LOOKS_DOWN = np.radians(80) - 1e-9
# `cv2.remap` takes no longer side.
MAX_FRAME_SIDE = 2**15 - 2
# Two photos can be from one camera if their circles differ by less than this share of the radius.
SAME_CIRCLE = 0.02
MAX_CAMERAS = 16
# The area of a frame of some size in which nothing is an object.
Ignored = Callable[[tuple[int, int]], shapely.Geometry | None]


class Layout(NamedTuple):
    """How to look at a frame.

    Attributes:
        views: those besides the whole frame.
        region: what the lens sees. With None, polygons stay as the model gives them.
        attitude: the whole frame is stood up for this.
        size: the frame's.
        body: where the camera's own vehicle is.
        ignored: where the user wants no objects.
    """

    mode: str = 'whole'
    views: Sequence[View] = ()
    region: shapely.Polygon | None = None
    attitude: Attitude = AHEAD
    size: tuple[int, int] = (0, 0)
    body: shapely.Geometry | None = None
    ignored: shapely.Geometry | None = None


def _same_circle(a: Circle | None, b: Circle | None) -> bool:
    return np.abs(np.subtract(a, b)).max() < SAME_CIRCLE * a.radius if a and b else a == b


class Viewer:
    """Lays views over frames, and learns what that needs to know of their cameras.

    Args:
        mode: one of `layouts.MODES`, or 'auto'. The default is the model's.
        cameras: those of the frames.
        vehicle: as for `own_body`.
        ignored: no computing is spent on these areas.

    Attributes:
        compass: that of the last frame's camera, if `auto` has to find out which way is up.
        expected: the attitude that an earlier run chose, by the size of the frames.
    """

    def __init__(
        self,
        settings: Settings,
        mode: str | None = None,
        cameras: Cameras | None = None,
        vehicle: Box | None = None,
        ignored: Sequence[Ignored] = (),
    ) -> None:
        self.mode = require_choice('views', mode or settings.views, (*layouts.MODES, 'auto'))
        self._side = max(settings.input_size or (640,))
        self._as_tested = self.mode == settings.views == 'whole'
        self._cameras, self._vehicle, self._ignored = cameras or Cameras(), vehicle, ignored
        self._circle: Circle | None = None
        self._size: tuple[int, int] | None = None
        self._compasses: list[tuple[tuple[int, int], Circle | None, Lens | None, Compass]] = []
        self.compass: Compass | None = None
        self.expected: dict[tuple[int, int], Attitude] = {}
        # A camera's frames get the very same views, whose maps and features can then be kept.
        self._last: tuple[object, Layout] = None, Layout()

    def _circle_of(self, frame: Frame) -> Circle | None:
        """A video keeps its circle, and with it its views, as long as the frames bear it out.

        So do photos whose lens comes from their circle, as a dark one shows none.
        """
        if frame.time is None and not self._cameras.fov:
            return find_circle(frame.pixels)
        circle = self._circle if frame.size == self._size else None
        if not (circle and still_holds(circle, frame.pixels)):
            self._circle, self._size = find_circle(frame.pixels), frame.size
        elif frame.time is None:
            self._circle = find_circle(frame.pixels) or circle
        return self._circle

    def _is_large(self, size: tuple[int, int]) -> bool:
        return max(size) > TILED_FROM * self._side

    def _compass(self, frame: Frame, circle: Circle | None) -> Compass:
        """That of the frame's camera, which is known by its size, its circle and its lens."""
        size, lens = frame.size, None if self._cameras.fov else frame.camera.lens
        for own_size, own_circle, own_lens, compass in self._compasses:
            if (own_size, own_lens) == (size, lens) and _same_circle(own_circle, circle):
                return compass
        compass = Compass(size, circle, frame.camera.lens, self.expected.get(size))
        self._compasses = [(size, circle, lens, compass), *self._compasses[: MAX_CAMERAS - 1]]
        return compass

    def __call__(self, frame: Frame) -> tuple[Frame, Layout]:
        """The frame with what has been found out about it, and its layout."""
        if self._as_tested and not self._cameras.fov:
            return frame, Layout()
        circle, record, self.compass = self._circle_of(frame), dict(frame.record), None
        if self._cameras.fov:
            frame = replace(frame, camera=self._cameras.of(None, frame.size, circle))
            record['image_circle'] = circle and list(circle)
        (lens, pose), is_large = frame.camera, self._is_large(frame.size)
        # A small photo that shows no sign of a fisheye is taken as it is.
        if (
            self.mode == 'auto'
            and not pose
            and (is_large or circle or lens or frame.time is not None)
        ):
            self.compass = compass = self._compass(frame, circle)
            if compass.attitude != AHEAD or circle:
                record['attitude'] = compass.attitude._asdict()
        key = frame.size, frame.camera, circle, self.compass.attitude if self.compass else AHEAD
        if key != self._last[0] and not self._as_tested:
            self._last = key, self._layout(*key)
        return replace(frame, record=record, region=self._last[1].region), self._last[1]

    def _mode_for(self, size: tuple[int, int], camera: Camera, attitude: Attitude) -> str:
        if self.mode != 'auto':
            return self.mode
        if camera.pose:
            return 'ceiling' if camera.pose.pitch >= LOOKS_DOWN else 'upright'
        if attitude.pitch:
            return 'ceiling' if attitude == DOWN else 'tilted'
        return 'tiles' if self._is_large(size) else 'whole'

    def _layout(
        self, size: tuple[int, int], camera: Camera, circle: Circle | None, attitude: Attitude
    ) -> Layout:
        (lens, pose), mode = camera, self._mode_for(size, camera, attitude)
        if mode != 'whole' and max(size) > MAX_FRAME_SIDE:
            raise InputError(f'views take sides of up to {MAX_FRAME_SIDE:,} px: pass --views whole')
        region = seen_region(size, circle, lens)
        views: Sequence[View] = ()
        if mode == 'tiles':
            views = layouts.tiles(size, self._side, attitude)
        elif mode in ('ceiling', 'tilted'):
            x, y = lens.center if lens else (size[0] / 2, size[1] / 2)
            views = squares = layouts.ceiling(
                circle or Circle(x, y, max(size) / 2), region, self._side
            )
            if mode == 'tilted':
                usual = lens or lens_from_circle(size, circle, USUAL_FOV)
                views = layouts.tilted(squares, attitude, usual)
        elif mode == 'upright':
            if not (lens and pose):
                raise InputError(
                    'upright views need a calibration and a pose: its extrinsic, or --pose PITCH '
                    'ROLL HEIGHT. --views auto needs neither.'
                )
            views = layouts.upright(lens, pose, self._side)
        body = own_body(lens, pose, self._vehicle) if lens and pose else None
        if body:
            views = layouts.showing(views, region - body)
        ignored = shapely.union_all([area(size) for area in self._ignored])
        if not ignored.is_empty:
            wanted = region - ignored
            views = [view for view in views if (view.footprint & wanted).area > 1]
        return Layout(mode, views, region, attitude, size, body, ignored or None)
