custom_imports = dict(imports=['mmcrrs'])
default_scope = 'mmdet'
runner_type = 'PolygonRunner'

default_hooks = dict(
    logger=dict(type='LoggerHook', interval=50),
    checkpoint=dict(
        type='SafeCheckpointHook', interval=10, max_keep_ckpts=3, save_best='polygon/mAP'
    ),
    visualization=dict(type='DetVisualizationHook'),
    # Named here, and not in the `custom_hooks` list, so that a child config can change one setting
    # or remove the hook with `dwa=None`.
    dwa=dict(type='DWAHook', temperature=20, ratio='mean'),
)

env_cfg = dict(
    cudnn_benchmark=False,
    mp_cfg=dict(opencv_num_threads=0),
    dist_cfg=dict(backend='nccl'),  # A machine without a GPU uses gloo.
)
visualizer = dict(type='PolygonVisualizer', vis_backends=[dict(type='LocalVisBackend')])
log_processor = dict(type='LogProcessor', window_size=50, by_epoch=True)
log_level = 'INFO'
load_from = None
resume = False
