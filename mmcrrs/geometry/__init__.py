"""Stars, outlines, overlap and NMS. Nothing here depends on OpenMMLab.

`rings`, `nms` and `outlines` work on NumPy arrays, and need no torch either.
"""

from ..lazy import on_first_use

_MODULES = dict(
    box_to_polygon='overlap',
    clip_outlines='outlines',
    mask_to_outline='outlines',
    outline_to_star='stars',
    outlines_to_rings='outlines',
    outlines_to_stars='stars',
    pixel_iou='pixel_count',
    polygon_boxes='overlap',
    polygon_iou='overlap',
    polygon_nms='overlap',
    ray_directions='stars',
    rings_to_outlines='outlines',
    star_to_polygon='stars',
)
__all__ = list(_MODULES)
__getattr__ = on_first_use(__name__, _MODULES)
