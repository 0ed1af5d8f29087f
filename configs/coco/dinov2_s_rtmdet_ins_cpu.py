# A peer for dinov2_s_crrs_cpu.py: RTMDet-Ins on the same features, neck, crops and optimiser.
_base_ = ['./dinov2_s_crrs_cpu.py', '../_base_/recipes/rtmdet_ins.py']

model = dict(neck=dict(fine_channels=0))
pipeline_steps = dict(PackPolygonInputs=dict(masks=True))
optim_wrapper = dict(optimizer=dict(lr=0.01))
