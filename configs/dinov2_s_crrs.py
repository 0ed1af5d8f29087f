# Frozen DINOv2 features and a contour refiner on WoodScape at its own resolution, for GPUs.
_base_ = [
    './_base_/models/dinov2_s.py',
    './_base_/datasets/woodscape.py',
    './_base_/schedules/muon_18e.py',
    './_base_/recipes/crops.py',
    './_base_/runtime.py',
]

warm_start = 'street'
img_scale = (1280, 966)
pipeline_steps = dict(ObjectCrop=dict(crop_size=(768, 768)))
max_epochs = 36
train_dataloader = dict(batch_size=8)
val_dataloader = test_dataloader = dict(batch_size=2)
default_hooks = dict(checkpoint=dict(interval=1))
