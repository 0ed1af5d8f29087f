# The SIoU paper's Table 1 on this detector: its baseline, CIoU, and focal loss.
_base_ = '../yolox_s_crrs.py'

model = dict(
    bbox_head=dict(
        loss_reg=[dict(type='ConcentricRectLoss', mode='ciou', loss_weight=23 / 22)],
        loss_cls=dict(type='FocalLoss', gamma=2.0, alpha=0.25),
    )
)
