# Fine-tunes `street` on a CPU, and keeps its views and what it tolerates in cameras' frames.
_base_ = ['./dinov2_s_crrs_cpu.py', '../_base_/recipes/cameras.py']

warm_start = 'street'
views = 'auto'
# A low rate keeps what it knew. The outputs of new classes start from nothing, and need more.
optim_wrapper = dict(
    optimizer=dict(lr=1.5e-3),
    paramwise_cfg=dict(custom_keys=dict(multi_level_conv_cls=dict(lr_mult=10))),
)
