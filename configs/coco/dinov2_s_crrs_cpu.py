# Frozen DINOv2 features and a contour refiner, for people in COCO-format photos on a CPU.
_base_ = [
    '../_base_/models/dinov2_s.py',
    '../_base_/datasets/coco_people.py',
    '../_base_/schedules/muon_18e.py',
    '../_base_/recipes/cpu.py',
    '../_base_/recipes/crops.py',
    '../_base_/runtime.py',
]

default_hooks = dict(reuse=dict(type='FeatureReuseHook', epochs=3))
