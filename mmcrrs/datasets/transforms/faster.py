"""Three of MMDetection's steps under their own names, with the same results in less time."""

from typing import Any

import cv2
import numpy as np
import shapely
from mmdet.datasets import transforms
from mmdet.registry import TRANSFORMS

from ...structures import Outlines
from .outlines import Results, select_outlines

_CORNERS = ('top_left', 'top_right', 'bottom_left', 'bottom_right')
_FLIP_CODES = {'horizontal': 1, 'vertical': 0, 'diagonal': -1}


@TRANSFORMS.register_module(force=True)
class YOLOXHSVRandomAug(transforms.YOLOXHSVRandomAug):
    """Looks each value up in a table."""

    def transform(self, results: Results) -> Results:
        if results['img'].dtype != np.uint8:
            return super().transform(results)
        gains = self._get_hsv_gains()
        tables = np.arange(256) + gains[:, None]
        tables[0] %= 180
        hsv = cv2.cvtColor(results['img'], cv2.COLOR_BGR2HSV)
        planes = cv2.split(hsv)  # A table for one channel is much faster than one for three.
        for i in np.flatnonzero(gains).tolist():
            cv2.LUT(planes[i], tables[i].clip(0, 255).astype(np.uint8), planes[i])
        results['img'] = cv2.cvtColor(cv2.merge(planes, hsv), cv2.COLOR_HSV2BGR, hsv)
        return results


@TRANSFORMS.register_module(force=True)
class RandomFlip(transforms.RandomFlip):
    """Flips the pixels at once. The stock one leaves a view that is slow for the next step."""

    def _flip(self, results: Results) -> None:
        image = results['img']
        super()._flip(results)
        if image.dtype == np.uint8 and image.shape[2:] == (3,):
            results['img'] = cv2.flip(image, _FLIP_CODES[results['flip_direction']])


@TRANSFORMS.register_module(force=True)
class Mosaic(transforms.Mosaic):
    """Pastes images that `Resize` has already fitted, and copies nothing else."""

    def _is_fitted(self, part: Results) -> bool:
        height, width = part['img'].shape[:2]
        zoom = min(self.img_scale[0] / width, self.img_scale[1] / height)
        return zoom == 1 and isinstance(part.get('gt_bboxes'), Outlines)

    def transform(self, results: Results) -> Results:
        parts = [results, *results.get('mix_results', ())]
        if len(parts) != len(_CORNERS) or not all(map(self._is_fitted, parts)):
            return super().transform(results)
        if np.random.uniform(0, 1) > self.prob:
            return results
        meeting = [int(np.random.uniform(*self.center_ratio_range) * s) for s in self.img_scale]
        shape = 2 * self.img_scale[1], 2 * self.img_scale[0]
        canvas: Any = np.empty(shape + results['img'].shape[2:], results['img'].dtype)
        canvas.fill(self.pad_val)
        shifts = []
        for corner, part in zip(_CORNERS, parts, strict=True):
            to, of = self._mosaic_combine(corner, meeting, part['img'].shape[1::-1])
            canvas[to[1] : to[3], to[0] : to[2]] = part['img'][of[1] : of[3], of[0] : of[2]]
            shifts.append(np.subtract(to[:2], of[:2]))
        sizes = [shapely.get_num_coordinates(part['gt_bboxes'].geometries).sum() for part in parts]
        outlines = Outlines.cat([part['gt_bboxes'] for part in parts])
        outlines.move_(lambda points: points + np.repeat(shifts, sizes, 0))
        if self.bbox_clip_border:
            outlines.clip_(shape)
        for key in ('gt_bboxes_labels', 'gt_ignore_flags'):
            results[key] = np.concatenate([part[key] for part in parts])
        results.update(img=canvas, img_shape=shape, gt_bboxes=outlines)
        select_outlines(results, outlines.is_inside(shape).numpy())
        return results
