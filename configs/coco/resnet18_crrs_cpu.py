# The paper's head and losses on an ImageNet ResNet-18, for people in COCO-format photos on a CPU.
# The data root holds train.json, val.json and images/.
_base_ = '../_base_/short_cpu.py'

model = dict(
    data_preprocessor=dict(
        mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375], bgr_to_rgb=True, pad_value=0
    ),
    backbone=dict(
        _delete_=True,
        type='ResNet',
        depth=18,
        out_indices=(1, 2, 3),
        frozen_stages=1,
        norm_eval=False,
        init_cfg=dict(type='Pretrained', checkpoint='hf://timm/resnet18.a1_in1k'),
    ),
    neck=dict(out_channels=64),
    bbox_head=dict(num_classes=1, in_channels=64, feat_channels=64),
)
optim_wrapper = dict(paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=1 / 3))))

train_cfg = dict(max_epochs=12, val_interval=12)
_base_.param_scheduler[0].update(end=0.5)
_base_.param_scheduler[1].update(begin=0.5, end=12)

for _loader, _file in (
    (_base_.train_dataloader, 'train.json'),
    (_base_.val_dataloader, 'val.json'),
    (_base_.test_dataloader, 'val.json'),
):
    for _step in _loader.dataset.pipeline:
        _step.update({key: (256, 256) for key in ('scale', 'size') if key in _step})
        if _step.type == 'CenteredAffine':
            _step.scaling_ratio_range = (0.7, 1.3)
    _loader.dataset = dict(
        type='CocoPolygonDataset',
        data_root='data/coco_people',
        ann_file=_file,
        data_prefix=dict(img='images'),
        metainfo=dict(classes=['person']),
        test_mode=_file == 'val.json',
        pipeline=_loader.dataset.pipeline,
    )
del _loader, _file, _step
