"""Rotation, zoom, stretch and shift about the optical centre."""

from typing import Any

import numpy as np
from mmdet.datasets.transforms import RandomAffine
from mmdet.registry import TRANSFORMS

from ...errors import InputError


@TRANSFORMS.register_module()
class CenteredAffine(RandomAffine):
    """`RandomAffine` that pivots on the optical centre, and can change the aspect ratio.

    The stock transform pivots on the top-left corner. A fisheye image turned about its optical
    centre is still one that the lens could have taken. Without a calibration, and after a mosaic,
    the pivot is the middle of the image.

    Args:
        max_aspect_ratio: width is stretched against height by up to this factor, either way.
        **kwargs: as for `RandomAffine`.
    """

    def __init__(self, max_aspect_ratio: float = 1.0, **kwargs: Any) -> None:
        if not max_aspect_ratio >= 1:
            raise InputError(f'max_aspect_ratio must be at least 1, got {max_aspect_ratio!r}')
        super().__init__(**kwargs)
        self.max_aspect_ratio = max_aspect_ratio
        self._pivot = np.zeros(2)

    def _optical_centre(self, results: dict[str, Any]) -> np.ndarray:
        height, width = results['img'].shape[:2]
        if 'lens' not in results or any(self.border):
            return np.array([width, height]) / 2
        return (results.get('homography_matrix', np.eye(3)) @ [*results['lens'].center, 1])[:2]

    def _get_random_homography_matrix(self, height: int, width: int) -> np.ndarray:
        if min(height, width) < 1:
            raise InputError(
                f'CenteredAffine: border={self.border} leaves no image; it suits a mosaic'
            )
        stretch = self.max_aspect_ratio ** np.random.uniform(-0.5, 0.5)
        return (
            self._get_translation_matrix(*(self._pivot + self.border))
            @ super()._get_random_homography_matrix(height, width)
            @ np.diag([stretch, 1 / stretch, 1])
            @ self._get_translation_matrix(*-self._pivot)
        )

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        self._pivot = self._optical_centre(results) - 0.5  # OpenCV counts from pixel centres.
        return super().transform(results)
