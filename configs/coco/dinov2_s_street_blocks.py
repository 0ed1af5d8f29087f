# The last stage of the shipped `street` weights, in which the backbone's last blocks learn too.
# See docs/street.md.
_base_ = ['./dinov2_s_crrs_cpu.py', '../_base_/recipes/cameras.py']

_classes = ['person', 'bicycle', 'car', 'motorcycle', 'bus', 'train', 'truck', 'traffic light']
data_source = dict(classes=_classes, data_root='data/coco_street8')
warm_start = 'work_dirs/dinov2_s_street'
max_epochs = 5

_steps = _base_.train_dataloader.dataset.pipeline
_set = dict(type='CocoPolygonDataset', metainfo=dict(classes=_classes), pipeline=_steps)
_vehicles = dict(_set, data_root='data/vehicles')
_sets = [
    dict(
        _set,
        data_root='data/coco_street8',
        ann_file='train.json',
        data_prefix=dict(img='images'),
        balance=0.5,
    ),
    dict(
        _vehicles,
        ann_file='open_images.json',
        rename=dict(ambulance='truck'),
        unlabelled=['person', 'bicycle', 'car', 'train', 'traffic light'],
        # These photos were squeezed into squares, and their vehicles fill them.
        pipeline=[*_steps[:2], dict(type='Resize', scale=(416, 320)), *_steps[3:]],
    ),
    dict(
        _vehicles,
        ann_file='roads.json',
        rename=dict(vehicle='car'),
        absent_classes=['bus', 'truck'],
        unlabelled=['person', 'bicycle', 'motorcycle', 'train', 'traffic light'],
    ),
]
train_dataloader = dict(
    batch_size=16, dataset=dict(_delete_=True, type='ConcatDataset', datasets=_sets)
)
model = dict(backbone=dict(trained_blocks=4))
optim_wrapper = dict(
    optimizer=dict(lr=4e-3), paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.03)))
)
train_cfg = dict(val_interval=5)
default_hooks = dict(reuse=None)
