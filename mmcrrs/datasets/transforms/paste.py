"""Copying objects from other images, so that each view has more to learn from."""

from typing import Any

import cv2
import numpy as np
import shapely
from mmcv.transforms import BaseTransform
from mmdet.registry import TRANSFORMS

from ...errors import InputError, require_count
from ...geometry.outlines import clip_outlines, outlines_to_rings, repair
from ...structures import Outlines
from .outlines import Results, loaded_outlines

# A paste may hide at most this share of any object.
MAX_HIDDEN = 0.4
_SHIFT = 4  # Bits of a pixel in OpenCV's drawing.


def _paint(image: np.ndarray, source: np.ndarray, matrix: np.ndarray, outline: Any) -> None:
    """Blend `source`, moved by `matrix` (2, 3), into `image` inside the moved `outline`."""
    x1, y1, x2, y2 = np.array(outline.bounds).round().astype(int) + np.array([-1, -1, 1, 1])
    x1, y1 = max(x1, 0), max(y1, 0)
    patch = image[y1:y2, x1:x2]
    alpha = np.zeros(patch.shape[:2], np.uint8)
    ring = outlines_to_rings(np.array([outline]))[0] - (x1 + 0.5, y1 + 0.5)
    cv2.fillPoly(alpha, [(ring * 2**_SHIFT).round().astype(np.int32)], 255, shift=_SHIFT)
    # OpenCV counts from pixel centres.
    local = np.column_stack([matrix[:, :2], matrix @ (0.5, 0.5, 1) - (x1 + 0.5, y1 + 0.5)])
    if (zoom := abs(matrix[1, 1])) < 0.7:  # Or it would alias.
        source = cv2.GaussianBlur(source, (0, 0), 0.35 / zoom)
    moved = cv2.warpAffine(source, local, patch.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)
    share = cv2.GaussianBlur(alpha, (3, 3), 0.6).astype(np.float32) / 255
    patch[:] = cv2.blendLinear(moved, patch, share, 1 - share)


@TRANSFORMS.register_module()
class PasteOutlines(BaseTransform):
    """Pastes objects of other images at random places and sizes. What they hide leaves its outline.

    It needs a `MultiImageMixDataset`, and goes after the steps that zoom and crop.

    Args:
        images: how many other images each give one object.
        size_range: the least and greatest √area of a pasted object, in pixels. It never grows.
    """

    def __init__(self, images: int = 3, size_range: tuple[float, float] = (12, 96)) -> None:
        require_count('images', images)
        if not 0 < size_range[0] <= size_range[1]:
            raise InputError(f'size_range must be positive and in order, got {size_range}')
        self.images, self.size_range = images, size_range

    def get_indexes(self, dataset: Any) -> list[int]:
        """The other images, for `MultiImageMixDataset` to load."""
        return np.random.randint(len(dataset), size=self.images).tolist()

    def _paste(self, results: Results, other: Results) -> None:
        shapes = loaded_outlines(other, self).geometries
        sizes = np.sqrt(shapely.area(shapes))
        usable = np.flatnonzero(
            (sizes >= self.size_range[0]) & ~other['gt_ignore_flags'].astype(bool)
        )
        if not len(usable):
            return
        chosen, (height, width) = np.random.choice(usable), results['img'].shape[:2]
        largest = min(sizes[chosen], self.size_range[1])
        zoom = np.exp(np.random.uniform(*np.log([self.size_range[0], largest]))) / sizes[chosen]
        linear = np.diag([zoom * np.random.choice([-1, 1]), zoom])
        place = np.random.uniform(0.05, 0.95, 2) * (width, height)
        shift = place - linear @ shapes[chosen].centroid.coords[0]
        moved = shapely.transform(shapes[chosen : chosen + 1], lambda p: p @ linear + shift)
        (pasted,) = clip_outlines(repair(moved), width, height)
        present = repair(loaded_outlines(results, self).geometries)
        left = repair(shapely.difference(present, pasted))
        if pasted.area < 1 or (shapely.area(left) < (1 - MAX_HIDDEN) * shapely.area(present)).any():
            return
        _paint(results['img'], other['img'], np.column_stack([linear, shift]), pasted)
        results['gt_bboxes'] = Outlines([*left, pasted])
        for key in ('gt_bboxes_labels', 'gt_ignore_flags'):
            results[key] = np.append(results[key], other[key][chosen])

    def transform(self, results: Results) -> Results:
        if 'mix_results' not in results:
            raise InputError("PasteOutlines must be in a MultiImageMixDataset's own pipeline")
        results['img'] = np.array(results['img'], order='C')
        for other in results['mix_results']:
            self._paste(results, other)
        return results
