"""The part of a frame that the camera's own vehicle fills."""

from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np
import shapely

from ..errors import InputError
from .lens import Lens
from .pose import Pose

# The x of its rear and of its front, its width and its height, in vehicle coordinates.
Box = tuple[float, float, float, float]
# A car's camera is lower than this, and nearer to its middle line than this.
MAX_HEIGHT, MAX_SIDEWAYS = 1.6, 1.4
# From this far to one side it is in a mirror, which stands this far out from the door.
MIRROR, STALK = 0.6, 0.15
# Where a car ends behind the rear axle, and ahead of its mirrors.
TAIL, BONNET = -1.0, 1.6
# A bumper is this far below its camera, and stands out this far.
BUMPER = 0.2, 0.1
# The body is traced on a grid with this many cells along the frame's longer side.
_CELLS = 400


def stated_box(values: Sequence[float]) -> Box:
    """A user's box, checked."""
    numbers = np.shape(values) == (4,) and np.asarray(values).dtype.kind in 'iuf'
    if not (
        numbers and -50 <= values[0] <= values[1] <= 50 and all(0 <= v <= 10 for v in values[2:])
    ):
        raise InputError(
            'a vehicle is the x of its rear and of its front, its width and its height, in metres, '
            f'got {values!r}'
        )
    rear, front, width, height = map(float, values)
    return rear, front, width, height


def usual_boxes(pose: Pose) -> list[Box]:
    """The least that a car with a camera in this place has. Any other camera has no body."""
    (x, y, z), (ahead, left, _) = pose.translation, pose.axes[:, 2]
    if z > MAX_HEIGHT or abs(y) > MAX_SIDEWAYS or not -2 < x < 5:
        return []
    if abs(y) >= MIRROR:
        width = 2 * (abs(y) - STALK)
        doors, bonnet = (TAIL, x + 0.2, width, z - 0.05), (x, x + BONNET, width, z - 0.25)
        boxes = [doors, bonnet, (TAIL / 2, x, width - 2 * STALK, z + 0.45)]
        return boxes if x > 1 and left * np.sign(y) > -0.2 else []
    if x > 2.5 and ahead > 0.3:
        return [(TAIL, x + BUMPER[1], 1.6, z - BUMPER[0])]
    if x < -0.3 and ahead < -0.3:
        return [(x - BUMPER[1], 3.0, 1.6, z - BUMPER[0])]
    return []


def _meets(rays: np.ndarray, start: Sequence[float], box: Box) -> np.ndarray:
    rear, front, width, height = box
    walls = np.array([[rear, -width / 2, 0], [front, width / 2, height]]) - start
    if ((walls[0] < 0) & (walls[1] > 0)).all():
        raise InputError(
            f'the camera at {tuple(np.round(start, 2).tolist())} is inside the vehicle {box}: '
            'give the part of it that the camera looks at'
        )
    steps = walls[:, None, None] / np.where(rays == 0, 1e-12, rays)
    return steps.max(0).min(-1) > steps.min(0).max(-1).clip(0) + 1e-9


@lru_cache(maxsize=16)
def own_body(lens: Lens, pose: Pose, box: Box | None = None) -> shapely.Geometry | None:
    """Where in the frame the vehicle is, if it shows. Without a `box`, it is a usual car."""
    if not (boxes := usual_boxes(pose) if box is None else [box]):
        return None
    cell = max(lens.width, lens.height) / _CELLS
    columns, rows = (np.arange(np.ceil(side / cell)) + 0.5 for side in (lens.width, lens.height))
    rays = lens.unproject(np.stack(np.meshgrid(columns, rows), -1) * cell) @ pose.axes.T
    mask = np.any([_meets(rays, pose.translation, own) for own in boxes], 0)
    contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    parts = [shapely.Polygon((own[:, 0] + 0.5) * cell) for own in contours if len(own) > 2]
    if not parts:
        return None
    body = shapely.union_all(shapely.buffer(parts, cell / 2)).simplify(cell / 2)
    shapely.prepare(body)
    return body
