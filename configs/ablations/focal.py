# Focal loss as the class loss.
_base_ = '../yolox_s_crrs.py'

model = dict(bbox_head=dict(loss_cls=dict(type='FocalLoss', gamma=2.0, alpha=0.25)))
