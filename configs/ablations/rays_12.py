# 12 rays, which give 10 rectangles.
_base_ = '../yolox_s_crrs.py'

model = dict(
    bbox_head=dict(
        num_rays=12,
        loss_reg=[
            dict(type='ConcentricRectLoss', loss_weight=23 / 11),
            dict(type='PolyIoULoss', loss_weight=23 / 11),
        ],
    )
)
