"""Stars, outlines, overlap and NMS. Nothing here depends on OpenMMLab."""

from .nms import polygon_nms
from .outlines import clip_outlines, mask_to_outline, outlines_to_rings, rings_to_outlines
from .overlap import box_to_polygon, polygon_boxes, polygon_iou
from .pixel_iou import pixel_iou
from .stars import outline_to_star, outlines_to_stars, ray_directions, star_to_polygon

__all__ = [
    'box_to_polygon',
    'clip_outlines',
    'mask_to_outline',
    'outline_to_star',
    'outlines_to_rings',
    'outlines_to_stars',
    'pixel_iou',
    'polygon_boxes',
    'polygon_iou',
    'polygon_nms',
    'ray_directions',
    'rings_to_outlines',
    'star_to_polygon',
]
