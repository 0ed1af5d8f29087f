# DINOv2 features and a contour refiner on WoodScape at its own resolution, for GPUs.
_base_ = [
    './_base_/models/dinov2_s.py',
    './_base_/datasets/woodscape.py',
    './_base_/schedules/muon_18e.py',
    './_base_/recipes/crops.py',
    './_base_/runtime.py',
]

warm_start = 'street'
img_scale = (1280, 966)
views = 'best'
pipeline_steps = dict(
    ObjectCrop=dict(crop_size=(768, 768), max_rotate_degree=30),
    RandomDegrade=dict(after='YOLOXHSVRandomAug'),
)
# The backbone's last blocks learn too, slowly, as they did for `street`.
model = dict(backbone=dict(trained_blocks=4))
optim_wrapper = dict(paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.02))))
max_epochs = 36
train_dataloader = dict(batch_size=8)
val_dataloader = test_dataloader = dict(batch_size=2)
default_hooks = dict(checkpoint=dict(interval=1))
