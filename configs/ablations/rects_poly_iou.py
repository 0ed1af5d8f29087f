# Table II: 22 concentric rectangles and Poly IoU.
_base_ = '../yolox_s_crrs.py'

model = dict(bbox_head=dict(loss_reg=[dict(type='ConcentricRectLoss'), dict(type='PolyIoULoss')]))
default_hooks = dict(dwa=dict(type='DWAHook', temperature=20, ratio='previous'))
