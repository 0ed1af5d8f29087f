# Data loaders with the paper's augmentations at 640 px. A file in datasets/ adds the data.
# The runner sets `num_workers` and `pin_memory` to suit the machine, unless a config does.
_resize = dict(type='Resize', scale=(640, 640), keep_ratio=True)
_grey = dict(img=(114, 114, 114))

train_dataloader = dict(
    batch_size=16,
    sampler=dict(type='DefaultSampler', shuffle=True),
    dataset=dict(
        pipeline=[
            dict(type='LoadImageFromFile'),
            dict(type='LoadOutlines'),
            _resize,
            dict(type='YOLOXHSVRandomAug'),
            dict(
                type='CenteredAffine',
                max_rotate_degree=10,
                max_translate_ratio=0.1,
                max_aspect_ratio=1.25,
                scaling_ratio_range=(1, 1),
                max_shear_degree=0,
            ),
            dict(type='RandomFlip', prob=0.5),
            dict(type='Pad', size=(640, 640), pad_val=_grey),
            dict(type='FilterAnnotations', min_gt_bbox_wh=(1, 1), keep_empty=False),
            dict(type='SampleEqualAngleRays'),
            dict(type='PackPolygonInputs'),
        ]
    ),
)
val_dataloader = dict(
    batch_size=8,
    sampler=dict(type='DefaultSampler', shuffle=False),
    dataset=dict(
        pipeline=[
            dict(type='LoadImageFromFile'),
            _resize,
            dict(type='Pad', size_divisor=32, pad_val=_grey),
            dict(
                type='PackDetInputs',
                # `instances` carries the outlines to the metric, in their original coordinates.
                meta_keys=(
                    'img_id',
                    'img_path',
                    'ori_shape',
                    'img_shape',
                    'scale_factor',
                    'instances',
                    'camera',
                    'lens',
                ),
            ),
        ]
    ),
)
test_dataloader = val_dataloader

val_evaluator = dict(type='PolygonMetric')
test_evaluator = val_evaluator
