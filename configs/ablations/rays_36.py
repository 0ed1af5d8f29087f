# 36 rays, which give 34 rectangles.
_base_ = '../yolox_s_crrs.py'

model = dict(
    bbox_head=dict(
        num_rays=36,
        loss_reg=[
            dict(type='ConcentricRectLoss', loss_weight=23 / 35),
            dict(type='PolyIoULoss', loss_weight=23 / 35),
        ],
    )
)
