# The paper's detector with YOLOX's mosaic, which the paper left out, until the last 15 epochs.
_base_ = './yolox_s_crrs.py'

_dataset = _base_.train_dataloader.dataset
_steps = {step.type: step for step in _dataset.pipeline}
# Resizing first spares Mosaic its own resize, whose rounding moves pixels and not outlines.
_dataset.pipeline = [_steps[name] for name in ('LoadImageFromFile', 'LoadOutlines', 'Resize')]

train_dataloader = dict(
    dataset=dict(
        _delete_=True,
        type='MultiImageMixDataset',
        dataset=_dataset,
        pipeline=[
            dict(type='Mosaic', img_scale=(640, 640)),
            dict(type='CenteredAffine', scaling_ratio_range=(0.5, 1.5), border=(-320, -320)),
            _steps['YOLOXHSVRandomAug'],
            _steps['RandomFlip'],
            _steps['Pad'],
            _steps['FilterAnnotations'],
            _steps['SampleEqualAngleRays'],
            _steps['PackPolygonInputs'],
        ],
    )
)
default_hooks = dict(mosaic_off=dict(type='MosaicOffHook', num_last_epochs=15))
del _dataset, _steps
