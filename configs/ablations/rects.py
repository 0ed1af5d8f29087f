# Tables I and II: 22 concentric rectangles with EIoU.
_base_ = '../yolox_s_crrs.py'

model = dict(bbox_head=dict(loss_reg=[dict(type='ConcentricRectLoss', loss_weight=23 / 22)]))
default_hooks = dict(dwa=dict(type='DWAHook', temperature=20, ratio='previous'))
