# A tiny model for the synthetic scenes of `tools/make_demo_data.py data/demo --width 320`.
_base_ = [
    './_base_/models/yolox_narrow.py',
    './_base_/datasets/synthetic.py',
    './_base_/schedules/adamw_18e.py',
    './_base_/recipes/cpu.py',
    './_base_/runtime.py',
]

max_epochs = 6
# The second table shows what the same detections would score as boxes.
test_evaluator = [
    dict(type='PolygonMetric'),
    dict(type='PolygonMetric', predictions='box', prefix='as_boxes'),
]
