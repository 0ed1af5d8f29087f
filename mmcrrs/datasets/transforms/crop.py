"""A small, randomly turned and zoomed view of a large image, which seldom misses the objects."""

import cv2
import numpy as np
import shapely
from mmcv.transforms import BaseTransform
from mmdet.registry import TRANSFORMS

from ...errors import InputError
from .outlines import Results, loaded_outlines, select_outlines


@TRANSFORMS.register_module()
class ObjectCrop(BaseTransform):
    """Turns, zooms and crops in one step, mostly around a random object of a random class.

    So training at a high resolution costs no more than its crops, however sparse the objects are.

    Args:
        crop_size: the result's width and height. What the image does not fill is grey.
        prob: the share of crops that hold a chosen object. The rest fall anywhere.
        scaling_ratio_range: the least and the greatest zoom.
        max_rotate_degree: either way.
        max_aspect_ratio: width is stretched against height by up to this factor, either way.
    """

    def __init__(
        self,
        crop_size: tuple[int, int],
        prob: float = 0.8,
        scaling_ratio_range: tuple[float, float] = (0.6, 1.3),
        max_rotate_degree: float = 10.0,
        max_aspect_ratio: float = 1.25,
    ) -> None:
        if not 0 < scaling_ratio_range[0] <= scaling_ratio_range[1]:
            raise InputError(
                f'scaling_ratio_range must be positive and in order, got {scaling_ratio_range}'
            )
        self.crop_size, self.prob, self.scaling_ratio_range = (
            tuple(crop_size),
            prob,
            scaling_ratio_range,
        )
        self.max_rotate_degree, self.max_aspect_ratio = max_rotate_degree, max_aspect_ratio

    def _linear(self) -> np.ndarray:
        angle = np.random.uniform(-1, 1) * self.max_rotate_degree
        turn = cv2.getRotationMatrix2D((0, 0), angle, np.random.uniform(*self.scaling_ratio_range))
        stretch = self.max_aspect_ratio ** np.random.uniform(-0.5, 0.5)
        return turn[:, :2] * (stretch, 1 / stretch)

    def _corners(self, points: np.ndarray) -> np.ndarray:
        """The least and greatest corner (2, 2) of a crop that holds the points, or lies in them."""
        return np.sort([points.min(0), points.max(0) - self.crop_size], 0)

    def transform(self, results: Results) -> Results:
        outlines, linear = loaded_outlines(results, self), self._linear()
        height, width = results['img'].shape[:2]
        # The middles of its sides: a turned image's corners would let in more grey.
        frame = np.array([[0.5, 0], [1, 0.5], [0.5, 1], [0, 0.5]]) * (width, height)
        corners = self._corners(frame @ linear.T)
        counted = ~results['gt_ignore_flags'].astype(bool) & ~shapely.is_empty(outlines.geometries)
        if counted.any() and np.random.uniform() < self.prob:
            labels = results['gt_bboxes_labels']
            counted &= labels == np.random.choice(np.unique(labels[counted]))
            chosen = outlines.geometries[np.random.choice(np.flatnonzero(counted))]
            corners = self._corners(shapely.get_coordinates(chosen) @ linear.T).clip(*corners)
        matrix = np.vstack([np.column_stack([linear, -np.random.uniform(*corners)]), [0, 0, 1]])
        results['img'] = cv2.warpAffine(
            results['img'], matrix[:2], self.crop_size, borderValue=(114,) * 3
        )
        results['img_shape'] = results['img'].shape[:2]
        results['homography_matrix'] = matrix @ results.get('homography_matrix', np.eye(3))
        outlines.project_(matrix)
        outlines.clip_(results['img_shape'])
        select_outlines(results, ~shapely.is_empty(outlines.geometries))
        return results
