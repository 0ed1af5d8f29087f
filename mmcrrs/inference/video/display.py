"""From a decoded frame to the pixels that a player shows."""

from typing import TYPE_CHECKING

import cv2
import numpy as np

from ...pixels import check_image_size

if TYPE_CHECKING:
    import av


def _display_matrix(frame: 'av.VideoFrame') -> np.ndarray:
    """The 2 x 2 matrix that takes a stored position (x, y), as a row, to the one displayed."""
    data = frame.side_data.get('DISPLAYMATRIX')
    return np.eye(2) if data is None else np.frombuffer(bytes(data), np.int32).reshape(3, 3)[:2, :2]


def _upright(image: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    if abs(matrix[0, 1]) > abs(matrix[0, 0]):
        image, matrix = cv2.transpose(image), matrix[::-1]
    for axis, flip_code in enumerate((1, 0)):
        if matrix[axis, axis] < 0:
            image = cv2.flip(image, flip_code)
    return np.ascontiguousarray(image)


class Display:
    """Turns one stream's frames into BGR arrays, upright and with square pixels."""

    def __init__(self, stream: 'av.VideoStream') -> None:
        self._decoder = stream.codec_context
        # A container's word on the shape of a pixel overrules the codec's, which may change midway.
        stated = stream.sample_aspect_ratio
        self._stated = stated if stated != self._decoder.sample_aspect_ratio else None
        self._matrix: np.ndarray | None = None

    def __call__(self, frame: 'av.VideoFrame') -> np.ndarray:
        if self._matrix is None:
            self._matrix = _display_matrix(frame)
        image: np.ndarray = frame.reformat(format='bgr24', threads=1).to_ndarray()
        shape = float(self._stated or self._decoder.sample_aspect_ratio or 1)
        # One side grows, as in a browser, so that no detail is lost.
        size = round(frame.width * max(shape, 1)), round(frame.height / min(shape, 1))
        if size != (frame.width, frame.height):
            check_image_size(*size)
            image = cv2.resize(image, size, interpolation=cv2.INTER_LINEAR)
        return _upright(image, self._matrix)
