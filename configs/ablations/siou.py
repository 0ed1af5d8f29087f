# SIoU in the place of EIoU on the rectangles.
_base_ = '../yolox_s_crrs.py'

model = dict(
    bbox_head=dict(
        loss_reg=[dict(type='ConcentricRectLoss', mode='siou', theta=4), dict(type='PolyIoULoss')]
    )
)
