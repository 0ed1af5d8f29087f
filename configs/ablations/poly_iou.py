# Table II: Poly IoU alone.
_base_ = '../yolox_s_crrs.py'

model = dict(bbox_head=dict(loss_reg=[dict(type='PolyIoULoss', loss_weight=23)]))
default_hooks = dict(dwa=dict(type='DWAHook', temperature=20, ratio='previous'))
