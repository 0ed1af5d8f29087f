# A peer for resnet18_crrs_plus_cpu.py: RTMDet-Ins's head, assigner and losses on the same backbone,
# neck and input size. The metric scores its masks against the same outlines.
_base_ = './resnet18_crrs_cpu.py'

max_epochs = 18

model = dict(
    type='RTMDet',
    bbox_head=dict(
        _delete_=True,
        type='RTMDetInsSepBNHead',
        num_classes=1,
        in_channels=64,
        feat_channels=64,
        stacked_convs=2,
        norm_cfg=dict(type='BN'),
        act_cfg=dict(type='SiLU'),
        anchor_generator=dict(type='MlvlPointGenerator', offset=0, strides=[8, 16, 32]),
        bbox_coder=dict(type='DistancePointBBoxCoder'),
        loss_cls=dict(type='QualityFocalLoss', use_sigmoid=True),
        loss_bbox=dict(type='GIoULoss', loss_weight=2.0),
        loss_mask=dict(type='DiceLoss', loss_weight=2.0, eps=5e-6),
    ),
    train_cfg=dict(
        assigner=dict(_delete_=True, type='DynamicSoftLabelAssigner'),
        allowed_border=-1,
        pos_weight=-1,
    ),
    test_cfg=dict(
        score_thr=0.05,
        nms_pre=1000,
        max_per_img=100,  # Each detection is a mask of the whole image.
        min_bbox_size=0,
        nms=dict(iou_threshold=0.6),
        mask_thr_binary=0.5,
    ),
)
optim_wrapper = dict(
    optimizer=dict(lr=1.5e-3),
    paramwise_cfg=dict(bypass_duplicate=True),  # The levels share their towers.
)

# RTMDet-Ins's own kind of pipeline, with the plus recipe's zoom and its last epochs without mosaic.
_load = [
    dict(type='LoadImageFromFile'),
    dict(type='LoadAnnotations', with_mask=True, poly2mask=False),
]
_zoom = dict(type='RandomResize', scale=(256, 256), ratio_range=(0.7, 1.3), keep_ratio=True)
_mosaic = [
    dict(type='CachedMosaic', img_scale=(256, 256)),
    dict(_zoom, scale=(512, 512), ratio_range=(0.6, 1.4)),
]
_rest = [
    dict(type='RandomCrop', crop_size=(256, 256), recompute_bbox=True, allow_negative_crop=True),
    dict(type='YOLOXHSVRandomAug'),
    dict(type='RandomFlip', prob=0.5),
    dict(type='Pad', size=(256, 256), pad_val=dict(img=(114, 114, 114))),
    dict(type='FilterAnnotations', min_gt_bbox_wh=(1, 1), keep_empty=False),
    dict(type='PackDetInputs'),
]
train_dataloader = dict(dataset=dict(type='CocoDataset', pipeline=[*_load, *_mosaic, *_rest]))
default_hooks = dict(
    dwa=None,
    mosaic_off=dict(
        type='PipelineSwitchHook', switch_epoch=15, switch_pipeline=[*_load, _zoom, *_rest]
    ),
    checkpoint=dict(interval=1),
)
