# An ImageNet ResNet-18 under a narrow YOLOX neck and the CRRS head.
_base_ = './imagenet_inputs.py'

model = dict(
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
    bbox_head=dict(in_channels=64, feat_channels=64),
)

# The pretrained layers learn more slowly than the new ones.
recipe_pretrained = dict(
    optim_wrapper=dict(paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=1 / 3))))
)
