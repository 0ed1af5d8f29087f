"""An ordinary photo and its outlines, as a fisheye lens would see them.

The photo is taken to be a pinhole image, so each of its points is a ray. Those rays are turned to
some viewing direction and sent through the lens. Angles are in radians.
"""

from dataclasses import dataclass, replace
from functools import lru_cache

import cv2
import numpy as np
import shapely

from ..errors import InputError
from ..geometry.outlines import clip_outlines, repair
from .lens import Lens, lens_reach
from .pose import Pose, looking
from .views import GREY

#: Degrees across the photo's longer side. Real photos span less, but would then fill only a small
#: patch of a 190-degree image.
FIELD_OF_VIEW = (100.0, 140.0)
#: Degrees between the optical axis and the middle of the photo.
MAX_TILT = 95.0
MAX_SIDE = 4096

_MAX_FIELD_OF_VIEW = 160
# Edges are cut into pieces this long, which stay within about 0.1 px of the curve at 1280 px.
_EDGE_STEP = np.radians(2)
# `cv2.remap` takes sides below 2**15, and the atlas is up to four times as long as the photo.
_MAX_LEVEL_SIDE = 8000
_BEARINGS = np.linspace(0, 2 * np.pi, 360, endpoint=False)


@dataclass(frozen=True)
class View:
    """Where a photo lies in front of a lens.

    Attributes:
        lens: at the size of the image to render.
        size: the photo's width and height.
        field_of_view: across the photo's longer side.
        tilt: between the optical axis and the middle of the photo.
        bearing: of the middle of the photo from the optical centre; 0 is right and π/2 is down.
        roll: of the photo about its middle, clockwise.
    """

    lens: Lens
    size: tuple[int, int]
    field_of_view: float
    tilt: float
    bearing: float
    roll: float = 0.0

    @property
    def focal(self) -> float:
        """The photo's focal length, in its pixels."""
        return float(max(self.size) / 2 / np.tan(self.field_of_view / 2))

    @property
    def matrix(self) -> np.ndarray:
        """The 3 x 3 matrix from the lens's rays to homogeneous points of the photo."""
        (width, height), focal = self.size, self.focal
        pinhole = np.array([[focal, 0, width / 2], [0, focal, height / 2], [0, 0, 1]])
        return pinhole @ self.rotation.T

    @property
    def rotation(self) -> np.ndarray:
        """From the photo's rays to the lens's: the roll, and then the shortest turn."""
        axis = np.array([-np.sin(self.bearing), np.cos(self.bearing), 0])
        return cv2.Rodrigues(axis * self.tilt)[0] @ cv2.Rodrigues(np.array([0, 0, self.roll]))[0]


@dataclass(frozen=True)
class RandomViews:
    """A source of views through one lens. Its angles are in degrees, as users give them.

    With a `pose`, each photo stands upright on that camera's horizon.
    """

    lens: Lens
    field_of_view: tuple[float, float] = FIELD_OF_VIEW
    max_tilt: float = MAX_TILT
    pose: Pose | None = None

    def __post_init__(self) -> None:
        span, width, height = self.field_of_view, self.lens.width, self.lens.height
        if np.shape(span) != (2,) or not 1 <= span[0] <= span[1] <= _MAX_FIELD_OF_VIEW:
            raise InputError(
                f'field_of_view must be (least, most), from 1 to {_MAX_FIELD_OF_VIEW} degrees, '
                f'got {span!r}'
            )
        if not 0 <= self.max_tilt <= 180:
            raise InputError(f'max_tilt must be from 0 to 180 degrees, got {self.max_tilt!r}')
        if max(width, height) > MAX_SIDE:
            raise InputError(
                f'a warped image may have sides of up to {MAX_SIDE} px, got {width}x{height}'
            )

    def draw(self, size: tuple[int, int], rng: np.random.Generator) -> View:
        """A view of a photo of this size, with its middle inside the frame.

        The tilt is uniform. Directions uniform over the image would nearly all lie at the rim.
        """
        most = min(np.radians(self.max_tilt), lens_reach(self.lens))
        tilts = rng.uniform(0, most, 64)
        bearings = rng.uniform(0, 2 * np.pi, 64)
        if self.pose:
            level = np.array([self.pose.axes.T @ looking(heading) for heading in bearings])
            x, y, z = level[..., 2].T
            tilts, bearings = np.arccos(z.clip(-1, 1)), np.arctan2(y, x)
        middles = self.lens.project(_directions(tilts, bearings))
        inside = ((middles > 0) & (middles < (self.lens.width, self.lens.height))).all(1)
        if not (inside := inside & (tilts <= most)).any() and self.pose:
            raise InputError('at this pose the horizon is not in the frame')
        pick, span = inside.argmax(), np.radians(rng.uniform(*self.field_of_view))
        view = View(self.lens, size, span, tilts[pick], bearings[pick])
        if not self.pose:
            return view
        x, y, _ = view.rotation.T @ level[pick, :, 0]
        return replace(view, roll=np.arctan2(y, x))


def warp_outlines(outlines: np.ndarray, view: View) -> np.ndarray:
    """The valid outlines (n,) in the lens's frame. One that is out of sight becomes empty."""
    inverse = np.linalg.inv(view.matrix)
    # Cut before projecting: past its reach the lens model folds points back into the frame.
    seen = repair(shapely.intersection(repair(outlines), _seen_region(view)))
    bent = shapely.transform(
        shapely.segmentize(seen, view.focal * _EDGE_STEP),
        lambda points: view.lens.project(points @ inverse[:, :2].T + inverse[:, 2]),
    )
    # An outline that surrounds the blind spot behind the lens turns inside out, with its shell
    # inside its hole. The even-odd rule restores it, where `repair` alone would leave nothing.
    bent = shapely.make_valid(bent, method='linework')
    return clip_outlines(repair(bent), view.lens.width, view.lens.height)


def warp_image(photo: np.ndarray, view: View, fill: tuple[int, ...] = GREY) -> np.ndarray:
    """The lens's image of a photo (H, W) or (H, W, C), with `fill` where the photo is not."""
    width, height = view.size
    rays = _pixel_rays(view.lens)
    x, y, z = np.tensordot(view.matrix.astype(np.float32), rays, 1)
    # Multiplied out, these also exclude the rays that point away from the photo.
    seen = (x > 0) & (x < width * z) & (y > 0) & (y < height * z)
    image = np.empty((*seen.shape, *photo.shape[2:]), photo.dtype)
    image[0] = fill if photo.ndim == 3 else fill[0]
    image[1:] = image[0]
    left, top, columns, rows = cv2.boundingRect(seen.view(np.uint8))
    if columns:
        box = np.s_[max(top - 1, 0) : top + rows + 1, max(left - 1, 0) : left + columns + 1]
        depth = np.maximum(z[box], 1e-4)
        image[box] = _sample(photo, x[box] / depth, y[box] / depth, seen[box], fill)
    return image


def _directions(angle: np.ndarray | float, bearing: np.ndarray) -> np.ndarray:
    """Unit rays (n, 3) at these angles off the z axis."""
    sine, cosine = np.sin(angle), np.broadcast_to(np.cos(angle), bearing.shape)
    return np.stack([sine * np.cos(bearing), sine * np.sin(bearing), cosine], axis=1)


@lru_cache(maxsize=4)
def _pixel_rays(lens: Lens) -> np.ndarray:
    """The ray (3, H, W) of each pixel's centre, or zeros past the reach of the lens."""
    rays = np.empty((3, lens.height, lens.width), np.float32)
    x = np.arange(lens.width) + 0.5
    for top in range(0, lens.height, 64):  # In bands, to keep the float64 temporaries small.
        y = np.arange(top, min(top + 64, lens.height)) + 0.5
        band = lens.unproject(np.stack(np.meshgrid(x, y), axis=-1))
        band[band[..., 2] < np.cos(lens_reach(lens))] = 0
        rays[:, top : top + 64] = band.transpose(2, 0, 1)
    rays.flags.writeable = False
    return rays


def _seen_region(view: View) -> shapely.Geometry:
    """The part of the photo whose rays lie within the reach of the lens."""
    photo, reach = shapely.box(0, 0, *view.size), lens_reach(view.lens)
    half_diagonal = np.arctan(np.hypot(*view.size) / 2 / view.focal)
    if view.tilt + half_diagonal <= reach:
        return photo
    # Of the rays within reach and those beyond it, the narrower cone is convex, and so is its
    # image in the photo's plane. That image may be endless, so a circle round the photo bounds it.
    side = 1 if reach <= np.pi / 2 else -1
    bound, rotation = (half_diagonal + np.pi / 2) / 2, view.rotation
    cone, circle = _directions(reach, _BEARINGS), _directions(bound, _BEARINGS) @ rotation.T
    cone = cone[cone @ rotation[:, 2] >= np.cos(bound)]
    circle = circle[side * (circle[:, 2] - np.cos(reach)) >= 0]
    points = np.concatenate([cone, circle]) @ view.matrix.T
    if len(points) < 3:
        return photo if side < 0 else shapely.Polygon()
    hull = shapely.convex_hull(shapely.linestrings(points[:, :2] / points[:, 2:]))
    return photo & hull if side > 0 else photo - hull


def _sample(
    photo: np.ndarray, x: np.ndarray, y: np.ndarray, seen: np.ndarray, fill: tuple[int, ...]
) -> np.ndarray:
    """The photo at the points (x, y), each (h, w), averaged over what each pixel covers.

    The photo shrinks several times more at its edges than in its middle, and more across an edge
    than along it, so one blur would leave aliasing in one place and lose detail in another. Each
    pixel reads instead from its own level of an atlas, halved separately in x and in y.
    """
    height, width = photo.shape[:2]
    (widths, atlas_x, right), (heights, atlas_y, below) = (
        _levels(x, seen, width),
        _levels(y, seen, height),
    )
    padded = cv2.copyMakeBorder(photo, 0, below, 0, right, cv2.BORDER_REPLICATE)
    strip = [cv2.resize(padded, (widths[0], heights[0]), interpolation=cv2.INTER_AREA)]
    for columns in widths[1:]:
        strip.append(cv2.resize(strip[-1], (columns, heights[0])))
    atlas = [np.hstack(strip)]
    for rows in heights[1:]:
        atlas.append(cv2.resize(atlas[-1], (sum(widths), rows)))
    atlas_x[~seen] = -2
    return cv2.remap(np.vstack(atlas), atlas_x, atlas_y, cv2.INTER_LINEAR, borderValue=fill)


def _levels(
    position: np.ndarray, seen: np.ndarray, length: int
) -> tuple[list[int], np.ndarray, int]:
    """Plan the atlas along one axis of the photo.

    Returns:
        The length of each level; where each pixel reads; and the padding that the photo needs for
        every halving to be exact, which makes a bilinear resize a true average.
    """
    around = np.pad(position, 1, 'reflect', reflect_type='odd')
    across, down = around[1:-1, 2:] - around[1:-1, :-2], around[2:, 1:-1] - around[:-2, 1:-1]
    # log2, rounded, of the photo's pixels to one pixel of the image.
    level = np.frexp((across * across + down * down) / 4)[1] >> 1
    least = int(np.ceil(np.log2(max(length / _MAX_LEVEL_SIDE, 1))))
    # Levels that no pixel needs are left out, which keeps the atlas of a large photo small.
    first, last = np.clip([level[seen].min(), level[seen].max()], least, int(np.log2(length)))
    padding = int(-length % 2**last)
    lengths = [(length + padding) >> power for power in range(first, last + 1)]
    sizes = np.array(lengths, np.float32)
    size, start = np.stack([sizes, sizes.cumsum() - sizes]).take(level - first, 1, mode='clip')
    inside = np.clip(position * (size / (length + padding)) - 0.5, 0, size - 1)
    return lengths, start + inside, padding
