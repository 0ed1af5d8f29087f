# Table II: 24 concentric circles and Poly IoU.
_base_ = '../yolox_s_crrs.py'

model = dict(
    bbox_head=dict(
        loss_reg=[
            dict(type='ConcentricCircleLoss', loss_weight=23 / 25),
            dict(type='PolyIoULoss', loss_weight=23 / 25),
        ]
    )
)
default_hooks = dict(dwa=dict(type='DWAHook', temperature=20, ratio='previous'))
