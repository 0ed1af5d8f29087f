# YOLOX-s with the input normalisation that pretrained backbones expect: a base for those.
_base_ = './yolox_s.py'

model = dict(
    data_preprocessor=dict(
        mean=[123.675, 116.28, 103.53],
        std=[58.395, 57.12, 57.375],
        bgr_to_rgb=True,
        pad_value=0,
        batch_augments=[dict(type='IsotropicBatchResize', pad_value=0)],
    ),
)
