# The paper's recipe, with what a run of a few minutes on a CPU needs instead: AdamW, bfloat16
# where the CPU has it, one input size, a quick EMA and no loader processes.
_base_ = '../yolox_s_crrs.py'

model = dict(data_preprocessor=dict(batch_augments=None))

train_dataloader = dict(batch_size=8, num_workers=0, persistent_workers=False)
val_dataloader = dict(num_workers=0)
test_dataloader = dict(num_workers=0)

train_cfg = dict(max_epochs=6, val_interval=6)
optim_wrapper = dict(
    type='AutoAmpOptimWrapper',
    optimizer=dict(_delete_=True, type='AdamW', lr=3e-3, weight_decay=0.05),
)
auto_scale_lr = dict(enable=False)
param_scheduler = [
    dict(type='LinearLR', start_factor=0.02, begin=0, end=0.25, convert_to_iter_based=True),
    dict(
        type='CosineAnnealingLR', begin=0.25, end=6, eta_min_ratio=0.02, convert_to_iter_based=True
    ),
]
custom_hooks = [
    dict(type='SyncNormHook', priority=48),
    dict(
        type='EMAHook',
        ema_type='ExpMomentumEMA',
        momentum=0.01,
        gamma=100,
        update_buffers=True,
        priority=49,
    ),
]
default_hooks = dict(checkpoint=dict(interval=1, max_keep_ckpts=1))
randomness = dict(seed=0)
