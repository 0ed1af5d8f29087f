# ../yolox_s_crrs_plus.py's recipe on resnet18_crrs_cpu.py.
_base_ = './resnet18_crrs_cpu.py'

train_cfg = dict(max_epochs=18, val_interval=18)
_base_.param_scheduler[0].update(end=0.75)
_base_.param_scheduler[1].update(begin=0.75, end=18)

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
default_hooks = dict(mosaic_off=dict(type='MosaicOffHook', num_last_epochs=3))
