"""Which views a frame gets."""

import copy
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely

from ..cameras import layouts
from ..cameras.image_circle import Circle, find_circle, seen_region
from ..cameras.lookup import Camera
from ..cameras.views import View
from ..errors import InputError, require_choice
from .settings import Settings

# `auto` takes tiles for a frame that is this many times the size of the model's input.
TILED_FROM = 1.25
# `cv2.remap` takes no longer side.
MAX_FRAME_SIDE = 2**15 - 2


class Frame(NamedTuple):
    """A BGR image, and how to look at it.

    Attributes:
        views: those besides the whole frame.
        region: what the lens sees. With None, polygons stay as the model gives them.
    """

    image: np.ndarray
    camera: Camera = Camera()
    views: Sequence[View] = ()
    region: shapely.Polygon | None = None
    mode: str = 'whole'


class Viewer:
    """Lays views over frames.

    Args:
        mode: one of `layouts.MODES`, or 'auto'. The default is the model's.
    """

    def __init__(self, settings: Settings, mode: str | None = None) -> None:
        self.mode = require_choice('views', mode or settings.views, (*layouts.MODES, 'auto'))
        self._side = max(settings.input_size or (640,))
        self._as_tested = self.mode == settings.views == 'whole'
        self._steady = False
        self._circle: Circle | None = None

    def for_video(self) -> 'Viewer':
        """A copy for which the first image circle that is found holds, with the same maps."""
        own = copy.copy(self)
        own._steady, own._circle = True, None
        return own

    def _mode_for(self, size: tuple[int, int], camera: Camera) -> str:
        """The mode that a frame of this width and height gets."""
        if self.mode != 'auto':
            return self.mode
        if camera.pose:
            return 'upright'
        return 'tiles' if max(size) > TILED_FROM * self._side else 'whole'

    def __call__(self, image: np.ndarray, camera: Camera) -> Frame:
        if self._as_tested:
            return Frame(image, camera)
        size, (lens, pose) = (image.shape[1], image.shape[0]), camera
        mode = self._mode_for(size, camera)
        if mode != 'whole' and max(size) > MAX_FRAME_SIDE:
            raise InputError(f'views take sides of up to {MAX_FRAME_SIDE:,} px: pass --views whole')
        circle = self._circle = (self._steady and self._circle) or find_circle(image)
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
        return Frame(image, camera, views, region, mode)
