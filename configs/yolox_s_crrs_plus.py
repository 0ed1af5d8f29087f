# The recommended detector: the paper's, with a refiner, IoU against the full outlines, 36 rays,
# more weight on the scores, and mosaic. docs/plus.md shows what each adds.
_base_ = './yolox_s_crrs.py'

model = dict(
    bbox_head=dict(
        num_rays=36,
        truth='outline',
        refiner=dict(type='RayRefiner'),
        loss_reg=[dict(type='ConcentricRectLoss', loss_weight=0.33), dict(type='PolyIoULoss')],
        loss_obj=dict(loss_weight=3.0),
        loss_cls=dict(loss_weight=3.0),
    )
)

train_dataloader = dict(
    dataset=__import__('mmcrrs').datasets.with_mosaic(
        _base_.train_dataloader.dataset, scaling_ratio_range=(0.6, 1.4)
    )
)
# 15 epochs, or fewer on a short base: `ablate.py --base` can move this file onto another.
_last = min(15, max(1, _base_.train_cfg.max_epochs // 6))
default_hooks = dict(mosaic_off=dict(type='MosaicOffHook', num_last_epochs=_last))
del _last
