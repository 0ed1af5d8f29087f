"""Outlines and masks as COCO's `segmentation`, `bbox` and `area`, with nothing lost."""

from collections.abc import Iterator

import numpy as np
import shapely
from pycocotools import mask as coco_mask
from shapely import Geometry

from ..files import MAX_VERTICES, check_object_count
from ..geometry.outlines import outline_edges
from .coco_file import Json


def _rle_fields(rle: Json) -> Json:
    return dict(
        segmentation=dict(size=rle['size'], counts=rle['counts'].decode('ascii')),
        bbox=coco_mask.toBbox(rle).tolist(),
        area=float(coco_mask.area(rle)),
    )


def encode_ids(ids: np.ndarray) -> Iterator[tuple[int, Json]]:
    """Each id but 0 in a map (H, W), with its run-length encoding.

    The runs are found once for all ids. A mask for each would cost objects x pixels.
    """
    flat = ids.ravel(order='F')
    starts = np.flatnonzero(np.append(True, flat[1:] != flat[:-1]))
    values, counts = np.unique(flat[starts], return_counts=True)
    check_object_count(int(np.count_nonzero(values)))
    runs = np.column_stack([starts, np.append(starts[1:], flat.size)])
    runs = runs[np.argsort(flat[starts], kind='stable')]
    for value, own in zip(values.tolist(), np.split(runs, np.cumsum(counts)[:-1]), strict=True):
        if value:
            lengths = np.trim_zeros(np.diff(own.ravel(), prepend=0, append=flat.size), 'b')
            rle = dict(size=list(ids.shape), counts=lengths.tolist())
            yield int(value), _rle_fields(coco_mask.frPyObjects(rle, *ids.shape))


def _is_whole_pixels(outline: Geometry) -> bool:
    edges, _ = outline_edges(np.array([outline]))
    return bool((edges % 1 == 0).all() and (edges[:, :2] == edges[:, 2:]).any(1).all())


def _rasterise(outline: Geometry, size: tuple[int, int]) -> np.ndarray:
    x1, y1, x2, y2 = map(int, outline.bounds)
    mask = np.zeros(size[::-1], np.uint8, order='F')
    shapely.prepare(outline)
    rows, columns = np.ogrid[y1:y2, x1:x2]
    mask[y1:y2, x1:x2] = shapely.contains_xy(outline, columns + 0.5, rows + 0.5)
    return mask


def _cut_through_holes(polygon: shapely.Polygon) -> list[shapely.Polygon]:
    """Pieces without holes whose union is the polygon, from one vertical cut through each hole."""
    if not polygon.interiors:
        return [polygon]
    _, top, _, bottom = polygon.bounds
    xs = {shapely.Polygon(hole).representative_point().x for hole in polygon.interiors}
    cuts = [shapely.LineString([(x, top - 1), (x, bottom + 1)]) for x in sorted(xs)]
    faces = shapely.get_parts(shapely.polygonize([shapely.union_all([polygon.boundary, *cuts])]))
    return list(faces[shapely.contains(polygon, shapely.point_on_surface(faces))])


def encode_outline(outline: Geometry, size: tuple[int, int]) -> Json:
    """An outline inside an image of this width and height.

    A COCO polygon cannot have a hole. An outline of whole pixels then becomes a run-length
    encoding. Any other would lose its sub-pixel edges that way, and is stored in touching pieces.
    """
    parts = shapely.get_parts(outline)
    holed = shapely.get_num_interior_rings(parts).any()
    if (holed or shapely.get_num_coordinates(outline) > MAX_VERTICES) and _is_whole_pixels(outline):
        return _rle_fields(coco_mask.encode(_rasterise(outline, size)))
    pieces = [piece for part in parts for piece in _cut_through_holes(part)]
    x1, y1, x2, y2 = outline.bounds
    return dict(
        segmentation=[shapely.get_coordinates(p.exterior)[:-1].ravel().tolist() for p in pieces],
        bbox=[x1, y1, x2 - x1, y2 - y1],
        area=outline.area,
    )
