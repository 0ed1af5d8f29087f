"""Many small pictures as one."""

from collections.abc import Sequence

import cv2
import numpy as np

TILE = 480
COLUMNS = 4
GAP = 4


def tile(image: np.ndarray) -> tuple[np.ndarray, float]:
    """An image resized for a sheet, and by what factor."""
    zoom = TILE / max(image.shape[:2])
    size = [max(1, round(side * zoom)) for side in image.shape[1::-1]]
    method = cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR
    return cv2.resize(np.ascontiguousarray(image, np.uint8), size, interpolation=method), zoom


def contact_sheet(tiles: Sequence[np.ndarray]) -> np.ndarray:
    """RGB tiles in rows, on white."""
    height, width = np.max([item.shape[:2] for item in tiles], 0) + GAP
    columns, rows = min(COLUMNS, len(tiles)), -(-len(tiles) // COLUMNS)
    sheet = np.full((rows * height - GAP, columns * width - GAP, 3), 255, np.uint8)
    for index, item in enumerate(tiles):
        row, column = divmod(index, COLUMNS)
        sheet[row * height :, column * width :][: item.shape[0], : item.shape[1]] = item
    return sheet
