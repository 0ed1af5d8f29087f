# The recommended detector: the paper's, with a refiner, IoU against the full outlines, 36 rays,
# more weight on the scores, and mosaic. docs/plus.md shows what each adds.
_base_ = './yolox_s_crrs.py'

model = dict(
    bbox_head=dict(
        num_rays=36,
        truth='outline',
        refiner=dict(type='RayRefiner', top_k=300),
        loss_reg=[dict(type='ConcentricRectLoss', loss_weight=0.33), dict(type='PolyIoULoss')],
        loss_obj=dict(loss_weight=3.0),
        loss_cls=dict(loss_weight=3.0),
    )
)

_dataset = _base_.train_dataloader.dataset
_steps = {step.type: step for step in _dataset.pipeline}
_size = _steps['Resize'].scale
_dataset.pipeline = [_steps[name] for name in ('LoadImageFromFile', 'LoadOutlines', 'Resize')]
train_dataloader = dict(
    dataset=dict(
        _delete_=True,
        type='MultiImageMixDataset',
        dataset=_dataset,
        pipeline=[
            dict(type='Mosaic', img_scale=_size),
            dict(
                _steps['CenteredAffine'],
                scaling_ratio_range=(0.6, 1.4),
                border=(-_size[0] // 2, -_size[1] // 2),
            ),
            _steps['YOLOXHSVRandomAug'],
            _steps['RandomFlip'],
            _steps['Pad'],
            _steps['FilterAnnotations'],
            _steps['SampleEqualAngleRays'],
            _steps['PackPolygonInputs'],
        ],
    )
)
# 15 epochs, or fewer on a short base: `ablate.py --base` can move this file onto another.
_last = min(15, _base_.train_cfg.max_epochs // 6)
default_hooks = dict(mosaic_off=dict(type='MosaicOffHook', num_last_epochs=_last))
del _dataset, _steps, _size, _last
