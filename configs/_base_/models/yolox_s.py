# YOLOX-s with the CRRS head and the paper's losses.
_layers = dict(norm_cfg=dict(type='BN', momentum=0.03, eps=0.001), act_cfg=dict(type='SiLU'))

model = dict(
    type='YOLOX',
    data_preprocessor=dict(
        type='DetDataPreprocessor',
        pad_size_divisor=32,
        pad_value=114,
        non_blocking=True,
        batch_augments=[dict(type='IsotropicBatchResize', scale_range=(0.75, 1.25))],
    ),
    backbone=dict(type='CSPDarknet', deepen_factor=0.33, widen_factor=0.5, **_layers),
    neck=dict(
        type='YOLOXPAFPN',
        in_channels=[128, 256, 512],
        out_channels=128,
        num_csp_blocks=1,
        **_layers,
    ),
    bbox_head=dict(
        type='MultiPointYOLOXHead',
        num_classes=8,
        in_channels=128,
        feat_channels=128,
        num_rays=24,
        # 22 rectangle terms and one polygon term, at a weight of 1 each.
        loss_reg=[dict(type='ConcentricRectLoss', mode='eiou'), dict(type='PolyIoULoss')],
        loss_cls=dict(type='CrossEntropyLoss', use_sigmoid=True, reduction='sum', loss_weight=1.0),
        loss_obj=dict(type='CrossEntropyLoss', use_sigmoid=True, reduction='sum', loss_weight=1.0),
        **_layers,
    ),
    train_cfg=dict(assigner=dict(type='PolygonSimOTAAssigner', center_radius=2.5)),
    test_cfg=dict(score_thr=0.01, nms=dict(type='nms', iou_threshold=0.65)),
)
