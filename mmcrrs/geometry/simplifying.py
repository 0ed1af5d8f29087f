"""Polygons with few enough vertices to correct by hand."""

import numpy as np
import shapely

from .outlines import MIN_AREA, clip_outlines, repair

MIN_IOU = 0.95
# Douglas and Peucker's tolerances, as shares of the square root of a polygon's area.
_TOLERANCES = np.append(0, np.geomspace(0.003, 0.2, 24))


def simple_ring(ring: np.ndarray, size: tuple[int, int]) -> np.ndarray | None:
    """A ring's (V, 2) largest part in a frame, in the fewest vertices that keep `MIN_IOU` with it.

    None if it has no area there.
    """
    parts = shapely.get_parts(clip_outlines(repair([shapely.Polygon(ring)]), *size))
    areas = shapely.area(parts)
    if areas.max(initial=0) < MIN_AREA:
        return None
    whole = shapely.Polygon(parts[areas.argmax()].exterior)
    simpler = repair(shapely.simplify(whole, _TOLERANCES * np.sqrt(whole.area)))
    simpler = simpler[shapely.get_type_id(simpler) == shapely.GeometryType.POLYGON]
    shared = shapely.area(shapely.intersection(simpler, whole))
    close = simpler[shared >= MIN_IOU * (shapely.area(simpler) + whole.area - shared)]
    return shapely.get_coordinates(close[shapely.get_num_coordinates(close).argmin()].exterior)[:-1]
