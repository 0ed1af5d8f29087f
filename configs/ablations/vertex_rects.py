# Table I: 22 rectangles that share the centroid as a vertex.
_base_ = '../yolox_s_crrs.py'

model = dict(
    bbox_head=dict(loss_reg=[dict(type='ConcentricRectLoss', anchor='vertex', loss_weight=23 / 22)])
)
default_hooks = dict(dwa=dict(type='DWAHook', temperature=20, ratio='previous'))
