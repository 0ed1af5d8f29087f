# A short schedule for small sets: AdamW, mixed precision where it is native, and a quick EMA.
train_cfg = dict(type='TimedTrainLoop', max_epochs=18)
val_cfg = dict(type='ValLoop')
test_cfg = dict(type='TestLoop')

optim_wrapper = dict(
    type='AutoAmpOptimWrapper',
    optimizer=dict(type='AdamW', lr=3e-3, weight_decay=0.05),
    paramwise_cfg=dict(norm_decay_mult=0.0, bias_decay_mult=0.0),
)
auto_scale_lr = dict(enable=False, base_batch_size=32)

param_scheduler = [
    dict(type='LinearLR', start_factor=0.02, begin=0, end=0.75, convert_to_iter_based=True),
    dict(
        type='CosineAnnealingLR', begin=0.75, end=18, eta_min_ratio=0.02, convert_to_iter_based=True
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
