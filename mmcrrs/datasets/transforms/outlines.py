"""Outlines enter the pipeline, become stars, and leave it as tensors."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
import shapely
import torch
from mmcv.transforms import BaseTransform
from mmdet.datasets.transforms import PackDetInputs
from mmdet.registry import TRANSFORMS
from mmdet.structures.mask import PolygonMasks

from ...errors import InputError
from ...geometry.outlines import MIN_AREA, outline_edges, outlines_to_fixed_rings, outlines_to_rings
from ...geometry.stars import outline_to_star, outlines_to_stars
from ...structures import Outlines
from ..records import read_instances

Results = dict[str, Any]

# These fail on outlines before they touch one, so `Outlines` has no chance to say why.
BOX_OR_MASK_ONLY = ('Albu', 'CopyPaste', 'InstaBoost', 'RandomErasing')


def check_transforms(names: Sequence[str]) -> None:
    """Refuse a pipeline, given as its steps' types, that loads outlines and cannot move them."""
    names = [name.removeprefix('mmdet.') for name in names]
    for name in names if 'LoadOutlines' in names else ():
        if name in BOX_OR_MASK_ONLY:
            raise InputError(
                f'the transform {name} cannot move outlines: remove it from the pipeline'
            )


def select_outlines(results: Results, keep: np.ndarray) -> None:
    """Keep some of a sample's objects."""
    for key in ('gt_bboxes', 'gt_bboxes_labels', 'gt_ignore_flags'):
        results[key] = results[key][keep]


def loaded_outlines(results: Results, transform: BaseTransform) -> Outlines:
    """A sample's outlines, for a transform that needs them."""
    if not isinstance(results.get('gt_bboxes'), Outlines):
        raise InputError(f'{type(transform).__name__} needs LoadOutlines earlier in the pipeline')
    return results['gt_bboxes']


@TRANSFORMS.register_module()
class LoadOutlines(BaseTransform):
    """Takes the place of `LoadAnnotations`, and puts `Outlines` in `gt_bboxes`."""

    def transform(self, results: Results) -> Results:
        if 'homography_matrix' in results:
            raise InputError('LoadOutlines must come before any transform that moves the image')
        outlines, labels, ignored = read_instances(results['instances'])
        del results['instances']  # Stale from here on, and the mixing transforms copy every key.
        results.update(
            gt_bboxes=Outlines(outlines), gt_bboxes_labels=labels, gt_ignore_flags=ignored
        )
        return results


@TRANSFORMS.register_module()
class SampleEqualAngleRays(BaseTransform):
    """Cast rays from the centroid of each outline's visible part.

    Put it last: moving a star's tips does not give the star of the moved outline.
    An outline that has left the frame is dropped.

    Args:
        num_rays: must equal the head's. Left out of a config, it is taken from the head.
    """

    def __init__(self, num_rays: int = 24) -> None:
        self.num_rays = num_rays
        # Load the kernel now, so that forked loader workers inherit it.
        outline_to_star(shapely.box(0, 0, 1, 1), num_rays)

    def transform(self, results: Results) -> Results:
        outlines = loaded_outlines(results, self)
        outlines.clip_(results['img_shape'])
        select_outlines(results, shapely.area(outlines.geometries) >= MIN_AREA)
        outlines = results['gt_bboxes']
        outlines.stars = outlines_to_stars(outlines.geometries, self.num_rays)
        return results


def _in_planes(image: np.ndarray) -> np.ndarray:
    """The same image (H, W, 3), laid out as its tensor will be. OpenCV does that fastest."""
    if image.dtype != np.uint8 or image.shape[2:] != (3,):
        return image
    planes = np.empty((3, *image.shape[:2]), np.uint8)
    cv2.split(image, list(planes))
    return planes.transpose(1, 2, 0)


@TRANSFORMS.register_module()
class PackPolygonInputs(PackDetInputs):
    """`PackDetInputs` for training on outlines. A sample holds:

    - `gt_instances`: `stars` (n, 2 + N), `bboxes` and `labels`;
    - `ignored_instances`: `bboxes` and `labels`;
    - `ignore_edges`: the directed edges (E, 4) of all ignore regions;
    - `unlabelled`: the labels of the classes that the image may show without a label;
    - `packed_instances`: the whole outlines, in the form of a record's, for drawing.

    Args:
        outline_vertices: also pack `gt_instances.outlines`, as rings (n, outline_vertices, 2). Left
            out of a config, it is 96 for a head with `truth='outline'`.
        masks: also pack `gt_instances.masks`, for one of MMDetection's mask heads.
        **kwargs: as for `PackDetInputs`.
    """

    def __init__(
        self, *args: Any, outline_vertices: int | None = None, masks: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(*args, **kwargs)
        if outline_vertices is not None and not outline_vertices >= 16:
            raise InputError(f'outline_vertices must be at least 16, got {outline_vertices!r}')
        self.outline_vertices, self.masks = outline_vertices, masks

    def transform(self, results: Results) -> Results:
        outlines, ignored = loaded_outlines(results, self), results['gt_ignore_flags'].astype(bool)
        if outlines.stars is None:
            raise InputError('PackPolygonInputs needs SampleEqualAngleRays earlier in the pipeline')
        boxes = outlines.bounds.astype(np.float32)
        packed = super().transform(dict(results, img=_in_planes(results['img']), gt_bboxes=boxes))
        sample = packed['data_samples']
        sample.gt_instances.stars = torch.from_numpy(outlines.stars[~ignored]).float()
        if self.outline_vertices:
            rings = outlines_to_fixed_rings(outlines.geometries[~ignored], self.outline_vertices)
            sample.gt_instances.outlines = torch.from_numpy(rings).float()
        if self.masks:
            parts = [[ring.ravel()] for ring in outlines_to_rings(outlines.geometries[~ignored])]
            sample.gt_instances.masks = PolygonMasks(parts, *results['img_shape'])
        edges = (
            outline_edges(outlines.geometries[ignored])[0] if ignored.any() else np.zeros((0, 4))
        )
        sample.ignore_edges = torch.from_numpy(edges).float()
        sample.unlabelled = sorted(results.get('unlabelled', ()))
        # Lets the head notice a batch transform that resized the image and not the stars.
        sample.set_metainfo({'stars_shape': results['img_shape']})
        columns = (
            shapely.to_wkb(outlines.geometries),
            results['gt_bboxes_labels'].tolist(),
            ignored.tolist(),
        )
        sample.packed_instances = [
            dict(outline=outline, bbox_label=label, ignore_flag=ignore)
            for outline, label, ignore in zip(*columns, strict=True)
        ]
        return packed
