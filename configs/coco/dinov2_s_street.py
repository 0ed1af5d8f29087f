# How the shipped `street` weights were trained: see docs/street.md.
_base_ = './dinov2_s_crrs_cpu.py'

data_root = 'data/coco_street8'
data_source = dict(
    classes=['person', 'bicycle', 'car', 'motorcycle', 'bus', 'train', 'truck', 'traffic light'],
    train=dict(balance=0.5),
)
warm_start = 'work_dirs/dinov2_s_crrs_cpu'
max_epochs = 6

# Views stand most objects up, but leave some leaning, and some bent by the lens.
_crop = dict(type='ObjectCrop', crop_size=(384, 384), scaling_ratio_range=(0.55, 1.35))
pipeline_steps = dict(
    ObjectCrop=None,
    RandomChoice=dict(
        after='Resize',
        prob=[0.68, 0.12, 0.08, 0.12],
        transforms=[
            [dict(_crop, max_rotate_degree=12)],
            [dict(_crop, max_rotate_degree=40)],
            [dict(_crop, max_rotate_degree=180)],
            [
                dict(
                    type='RandomFisheye', scale=(1280, 1280), field_of_view=(70, 110), max_tilt=70
                ),
                dict(_crop, prob=1, max_rotate_degree=20),
            ],
        ],
    ),
)
train_cfg = dict(val_interval=6)
default_hooks = dict(reuse=dict(max_gb=6))
