"""Tracks and regions drawn on an RGB picture."""

from collections import deque
from collections.abc import Mapping

import cv2
import numpy as np
import shapely

from ..inference.results import Result
from ..visualization.drawing import (
    SHIFT,
    draw_captions,
    draw_polygons,
    fixed_point,
    line_width,
    track_colour,
)
from .counting import ENTER, EXIT, directions
from .regions import Regions

TRAIL_SECONDS = 2.0
WHITE, DARK = (255, 255, 255), (20, 20, 20)
ARROWS = dict(up='↑', down='↓', left='←', right='→')


def draw_regions(
    image: np.ndarray, regions: Regions, totals: Mapping[tuple[str, str], int] | None = None
) -> np.ndarray:
    """A copy with the lines and zones, their names, and any counts so far."""
    image, width, captions = image.copy(), line_width(image) + 1, []
    for name, shape in (*regions.zones, *regions.lines):
        is_line, text = isinstance(shape, shapely.LineString), name
        parts = [shape] if is_line else shapely.get_rings(shapely.get_parts(shape))
        lines = [fixed_point(shapely.get_coordinates(part)) for part in parts]
        cv2.polylines(image, lines, False, DARK, width + 2, cv2.LINE_AA, SHIFT)
        cv2.polylines(image, lines, False, WHITE, width, cv2.LINE_AA, SHIFT)
        if totals is not None and is_line:
            text += ''.join(f'  {ARROWS[w]} {totals[name, w]}' for w in sorted(directions(shape)))
        elif totals is not None:
            entered = totals[name, ENTER]
            text += f'  {entered - totals[name, EXIT]} now, {entered} in all'
        points = shapely.get_coordinates(shape)
        captions.append((points[points[:, 1].argmin()], text))
    return draw_captions(image, captions)


class TrackPainter:
    """Draws the tracked objects of one camera's frames, and so remembers their trails."""

    def __init__(self) -> None:
        self._past: deque[tuple[float, dict[int, list[float]]]] = deque()

    def __call__(self, image: np.ndarray, result: Result, rays: bool = False) -> np.ndarray:
        """A copy of a frame. Each label is an id, after its class unless that is the commonest."""
        found, counts, now = result.detections, result.extras.get('counts'), result.frame.time or 0
        assert found.track_ids is not None
        ids, found = found.track_ids[found.track_ids > 0].tolist(), found[found.track_ids > 0]
        middles = dict(zip(ids, found.polygons.mean(1).tolist(), strict=True))
        self._past.append((now, middles | (counts.feet if counts else {})))
        while not 0 <= now - self._past[0][0] <= TRAIL_SECONDS:
            self._past.popleft()
        image, width = image.copy(), line_width(image) + 1
        for track in ids:
            trail = [places[track] for _, places in self._past if track in places]
            line, colour = fixed_point(np.array(trail)), track_colour(track)
            cv2.polylines(image, [line], False, colour, width, cv2.LINE_AA, SHIFT)
        names = np.where(
            found.labels == np.bincount(found.labels, minlength=1).argmax(), '', found.names
        )
        image = draw_polygons(
            image,
            [[polygon] for polygon in found.polygons],
            [track_colour(track) for track in ids],
            [f'{name} {track}' for name, track in zip(names, ids, strict=True)],
            found.centers if rays else None,
        )
        return draw_regions(image, counts.regions, counts.totals) if counts else image
