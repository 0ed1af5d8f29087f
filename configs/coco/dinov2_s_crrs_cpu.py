# Frozen DINOv2 features and a contour refiner, for people in COCO-format photos on a CPU.
_base_ = [
    '../_base_/models/dinov2_s.py',
    '../_base_/datasets/coco_people.py',
    '../_base_/schedules/adamw_18e.py',
    '../_base_/recipes/cpu.py',
    '../_base_/recipes/crops.py',
    '../_base_/runtime.py',
]

max_epochs = 12
optim_wrapper = dict(optimizer=dict(type='MuonAdamW', lr=5e-3))
custom_hooks = []
default_hooks = dict(dwa=None, reuse=dict(type='FeatureReuseHook', epochs=3))
