# A peer for resnet18_crrs_plus_cpu.py: RTMDet-Ins on the same backbone, neck and input size.
_base_ = ['./resnet18_crrs_cpu.py', '../_base_/recipes/rtmdet_ins.py']

max_epochs = 18
optim_wrapper = dict(optimizer=dict(lr=1.5e-3))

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
    mosaic_off=dict(
        type='PipelineSwitchHook', switch_epoch=15, switch_pipeline=[*_load, _zoom, *_rest]
    ),
    checkpoint=dict(interval=1),
)
