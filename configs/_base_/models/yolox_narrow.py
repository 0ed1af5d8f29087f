# YOLOX at half of YOLOX-s's width, with a thin head: a tiny model for a CPU.
_base_ = './yolox_s.py'

model = dict(
    backbone=dict(widen_factor=0.25),
    neck=dict(in_channels=[64, 128, 256], out_channels=48),
    bbox_head=dict(in_channels=48, feat_channels=48, stacked_convs=1),
)
