# YOLOX's schedule over 500 epochs.
train_cfg = dict(type='EpochBasedTrainLoop', max_epochs=500, val_interval=10)
val_cfg = dict(type='ValLoop')
test_cfg = dict(type='TestLoop')

optim_wrapper = dict(
    type='OptimWrapper',
    optimizer=dict(type='SGD', lr=0.005, momentum=0.9, weight_decay=5e-4, nesterov=True),
    paramwise_cfg=dict(norm_decay_mult=0.0, bias_decay_mult=0.0),
)
# The rate above is for 32 images in all, and follows the actual batch size.
auto_scale_lr = dict(enable=True, base_batch_size=32)

# The last 15 epochs stay at the final rate.
param_scheduler = [
    dict(type='QuadraticWarmupLR', begin=0, end=5, convert_to_iter_based=True),
    dict(
        type='CosineAnnealingLR', begin=5, end=485, eta_min_ratio=0.05, convert_to_iter_based=True
    ),
]

custom_hooks = [
    dict(type='SyncNormHook', priority=48),
    dict(
        type='EMAHook', ema_type='ExpMomentumEMA', momentum=1e-4, update_buffers=True, priority=49
    ),
]
