# A tiny model for the synthetic scenes of `tools/make_demo_data.py data/demo --width 320`.
_base_ = './_base_/short_cpu.py'

model = dict(
    backbone=dict(widen_factor=0.25),
    neck=dict(in_channels=[64, 128, 256], out_channels=48),
    bbox_head=dict(in_channels=48, feat_channels=48, stacked_convs=1),
)

for _loader in (_base_.train_dataloader, _base_.val_dataloader, _base_.test_dataloader):
    _loader.dataset.update(data_root='data/demo', val_ratio=0.15)
    for _step in _loader.dataset.pipeline:
        _step.update({key: (320, 256) for key in ('scale', 'size') if key in _step})
del _loader, _step

# The second table shows what the same detections would score as boxes.
_base_.test_evaluator = [
    dict(type='PolygonMetric'),
    dict(type='PolygonMetric', predictions='box', prefix='as_boxes'),
]
