"""Outlines: an object's full shape, as a valid Shapely polygon or multipolygon."""

from collections.abc import Sequence

import cv2
import numpy as np
import shapely
from shapely import Geometry, GeometryType

EMPTY = shapely.Polygon()
# In px². Anything smaller is a line or a point with rounding error.
MIN_AREA = 1e-3


def _polygon_parts(geometry: Geometry) -> Geometry:
    parts = shapely.get_parts(shapely.get_parts(geometry))
    parts = parts[shapely.get_type_id(parts) == GeometryType.POLYGON]
    return shapely.multipolygons(parts) if len(parts) else EMPTY


def _drop_lines(geometries: np.ndarray) -> np.ndarray:
    """Keep the polygon parts only: a cut along an edge or through a vertex leaves others."""
    kinds = shapely.get_type_id(geometries)
    for i in np.flatnonzero((kinds != GeometryType.POLYGON) & (kinds != GeometryType.MULTIPOLYGON)):
        geometries[i] = _polygon_parts(geometries[i])
    return geometries


def as_outlines(geometries: Sequence[Geometry] | np.ndarray) -> np.ndarray:
    """A new object array (n,) of the geometries."""
    array = np.empty(len(geometries), object)
    array[:] = geometries
    return array


def repair(geometries: Sequence[Geometry] | np.ndarray) -> np.ndarray:
    """Make each geometry valid. A self-crossing ring keeps all the area that it encloses."""
    outlines = as_outlines(geometries)
    broken = ~shapely.is_valid(outlines)
    if broken.any():
        outlines[broken] = shapely.make_valid(
            outlines[broken], method='structure', keep_collapsed=False
        )
    return _drop_lines(outlines)


def rings_to_outlines(objects: Sequence[Sequence[np.ndarray]]) -> np.ndarray:
    """For each object, the union of its rings (V, 2). It is empty if they enclose nothing."""
    owners = np.array([i for i, rings in enumerate(objects) for r in rings if len(r) >= 3], int)
    outlines = as_outlines([EMPTY] * len(objects))
    if not len(owners):
        return outlines
    rings = [ring for rings in objects for ring in rings if len(ring) >= 3]
    points = np.concatenate(rings)
    if not np.isfinite(points).all():
        raise ValueError('an outline has a coordinate that is not a finite number')
    indices = np.repeat(np.arange(len(rings)), [len(ring) for ring in rings])
    pieces = repair(shapely.polygons(shapely.linearrings(points, indices=indices)))
    outlines[owners] = pieces
    for i in np.flatnonzero(np.bincount(owners) > 1):
        outlines[i] = shapely.union_all(pieces[owners == i])
    return _drop_lines(outlines)


def clip_outlines(outlines: np.ndarray, width: float, height: float) -> np.ndarray:
    """The part of each outline inside a frame.

    Clamping vertices changes the shape, and `clip_by_rect` is wrong when a cut meets a vertex.
    """
    x1, y1, x2, y2 = shapely.bounds(outlines).T
    outside = (x2 <= 0) | (y2 <= 0) | (x1 >= width) | (y1 >= height)
    cut = ~outside & ((x1 < 0) | (y1 < 0) | (x2 > width) | (y2 > height))
    clipped = outlines.copy()
    clipped[outside] = EMPTY
    if cut.any():
        # Rounding in an earlier transform can make parts that touched cross each other.
        frame = shapely.box(0, 0, width, height)
        clipped[cut] = _drop_lines(shapely.intersection(repair(outlines[cut]), frame))
    return clipped


def mask_to_outline(mask: np.ndarray) -> Geometry:
    """The exact outline of a mask's (H, W) pixels, with its holes and parts."""
    mask = np.ascontiguousarray(mask != 0).view(np.uint8)
    x, y, w, h = cv2.boundingRect(mask)
    if not w:
        return EMPTY
    # OpenCV traces pixel centres. At twice the size, each of those lies next to one corner of an
    # original pixel, and halving rounds it onto that corner.
    doubled = mask[y : y + h, x : x + w].repeat(2, 0).repeat(2, 1)
    contours, tree = cv2.findContours(doubled, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    rings = [(contour[:, 0] + 1) // 2 + (x, y) for contour in contours]
    holes: dict[int, list[np.ndarray]] = {i: [] for i in np.flatnonzero(tree[0, :, 3] < 0).tolist()}
    for ring, parent in zip(rings, tree[0, :, 3].tolist(), strict=True):
        if parent >= 0:
            holes[parent].append(ring)
    parts = [shapely.Polygon(rings[i], inner) for i, inner in holes.items()]
    return repair([parts[0] if len(parts) == 1 else shapely.MultiPolygon(parts)])[0]


def _ring_points(outlines: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Points of all closed rings, shells positive and holes negative; their ring and outline."""
    parts, part_owner = shapely.get_parts(shapely.orient_polygons(outlines), return_index=True)
    rings, ring_part = shapely.get_rings(parts, return_index=True)
    points, ring = shapely.get_coordinates(rings, return_index=True)
    return points, ring, part_owner[ring_part[ring]]


def outline_edges(outlines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The directed edges (E, 4) of all outlines, as x0, y0, x1, y1, and the outline of each."""
    points, ring, owner = _ring_points(outlines)
    same = ring[:-1] == ring[1:]
    return np.hstack([points[:-1], points[1:]])[same], owner[:-1][same]


def outlines_to_rings(outlines: np.ndarray) -> np.ndarray:
    """One padded ring (n, V, 2) for each outline, for `polygon_iou`.

    After each hole or part the ring goes back to its first vertex. Every such bridge is walked
    once in each direction, so it encloses nothing. Joining rings end to end would add area.
    """
    points, ring, owner = _ring_points(outlines)
    if not len(points):
        return np.zeros((len(outlines), 3, 2))
    home = np.searchsorted(owner, owner)
    ends = np.flatnonzero(np.append(ring[:-1] != ring[1:], True))
    points = np.insert(points, ends + 1, points[home[ends]], axis=0)
    owner = np.insert(owner, ends + 1, owner[ends])
    counts = np.bincount(owner, minlength=len(outlines))
    starts = np.cumsum(counts) - counts
    index = starts[:, None] + np.minimum(np.arange(counts.max()), counts[:, None] - 1)
    return points[index]  # An empty outline repeats one point of another, and so has no area.


def _ring_lengths(outlines: np.ndarray) -> np.ndarray:
    """How many vertices `outlines_to_rings` needs for each outline: one more for each ring."""
    parts, owner = shapely.get_parts(outlines, return_index=True)
    rings = np.bincount(owner, 1 + shapely.get_num_interior_rings(parts), len(outlines))
    return shapely.get_num_coordinates(outlines) + rings


def outlines_to_fixed_rings(outlines: np.ndarray, vertices: int) -> np.ndarray:
    """`outlines_to_rings` with one size (n, vertices, 2), so that a batch can be concatenated.

    An outline with more vertices is simplified until it fits, and so loses its specks and pinholes
    first. One that would vanish before it fits, such as a cloud of specks, becomes its hull.
    """
    source, fitted = outlines.copy(), outlines.copy()
    share = np.full(len(outlines), 0.02)
    while len(long := np.flatnonzero(_ring_lengths(fitted) > vertices)):
        # In terms of thickness, so that a hull always fits before it vanishes.
        tolerance = share[long] * shapely.area(source[long]) / shapely.length(source[long])
        simpler = repair(shapely.simplify(source[long], tolerance, preserve_topology=False))
        gone = shapely.is_empty(simpler)
        share[long] = np.where(gone, 0.02, 1.5 * share[long])
        source[long[gone]] = simpler[gone] = shapely.convex_hull(source[long[gone]])
        fitted[long] = simpler
    rings = outlines_to_rings(fitted)
    return rings[:, np.minimum(np.arange(vertices), rings.shape[1] - 1)]
