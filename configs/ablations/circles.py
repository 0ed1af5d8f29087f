# Table II: 24 concentric circles with GIoU.
_base_ = '../yolox_s_crrs.py'

model = dict(bbox_head=dict(loss_reg=[dict(type='ConcentricCircleLoss', loss_weight=23 / 24)]))
default_hooks = dict(dwa=dict(type='DWAHook', temperature=20, ratio='previous'))
