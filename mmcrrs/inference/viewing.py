"""Which views a frame gets."""

from collections.abc import Sequence
from typing import NamedTuple

import shapely

from ..cameras import layouts
from ..cameras.image_circle import Circle, find_circle, seen_region, still_holds
from ..cameras.lookup import Camera
from ..cameras.views import View
from ..errors import InputError, require_choice
from .results import Frame
from .settings import Settings

# `auto` takes tiles for a frame that is this many times the size of the model's input.
TILED_FROM = 1.25
# `cv2.remap` takes no longer side.
MAX_FRAME_SIDE = 2**15 - 2


class Layout(NamedTuple):
    """How to look at a frame.

    Attributes:
        views: those besides the whole frame.
        region: what the lens sees. With None, polygons stay as the model gives them.
    """

    mode: str = 'whole'
    views: Sequence[View] = ()
    region: shapely.Polygon | None = None


class Viewer:
    """Lays views over frames.

    Args:
        mode: one of `layouts.MODES`, or 'auto'. The default is the model's.
    """

    def __init__(self, settings: Settings, mode: str | None = None) -> None:
        self.mode = require_choice('views', mode or settings.views, (*layouts.MODES, 'auto'))
        self._side = max(settings.input_size or (640,))
        self._as_tested = self.mode == settings.views == 'whole'
        self._circle: Circle | None = None
        self._size: tuple[int, int] | None = None
        # A camera's frames get the very same views, whose maps and features can then be kept.
        self._last: tuple[object, Layout] = None, Layout()

    def _circle_of(self, frame: Frame) -> Circle | None:
        """A video keeps its circle, and with it its views, as long as the frames bear it out."""
        if frame.time is None:
            return find_circle(frame.pixels)
        circle = self._circle if frame.size == self._size else None
        if not (circle and still_holds(circle, frame.pixels)):
            self._circle, self._size = find_circle(frame.pixels), frame.size
        return self._circle

    def _mode_for(self, size: tuple[int, int], camera: Camera) -> str:
        """The mode that a frame of this width and height gets."""
        if self.mode != 'auto':
            return self.mode
        if camera.pose:
            return 'upright'
        return 'tiles' if max(size) > TILED_FROM * self._side else 'whole'

    def __call__(self, frame: Frame) -> Layout:
        if self._as_tested:
            return Layout()
        key = frame.size, frame.camera, self._circle_of(frame)
        if key != self._last[0]:
            self._last = key, self._layout(*key)
        return self._last[1]

    def _layout(self, size: tuple[int, int], camera: Camera, circle: Circle | None) -> Layout:
        (lens, pose), mode = camera, self._mode_for(size, camera)
        if mode != 'whole' and max(size) > MAX_FRAME_SIDE:
            raise InputError(f'views take sides of up to {MAX_FRAME_SIDE:,} px: pass --views whole')
        region = seen_region(size, circle, lens)
        views: Sequence[View] = ()
        if mode == 'tiles':
            views = layouts.tiles(size, self._side)
        elif mode == 'ceiling':
            x, y = lens.center if lens else (size[0] / 2, size[1] / 2)
            views = layouts.ceiling(circle or Circle(x, y, max(size) / 2), region, self._side)
        elif mode == 'upright':
            if not (lens and pose):
                raise InputError(
                    'upright views need a calibration and a pose: its extrinsic, or --pose PITCH '
                    'ROLL HEIGHT. If the camera looks straight down, --views ceiling needs neither.'
                )
            views = layouts.upright(lens, pose, self._side)
        return Layout(mode, views, region)
