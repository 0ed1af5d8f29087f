# RTMDet-Ins's mask head, assigner and losses in the place of the polygon head's, to compare with.
# The metric scores its masks against the same outlines.
recipe_rtmdet_ins = dict(
    model=dict(
        type='RTMDet',
        bbox_head=dict(
            _delete_=['num_rays', 'loss_reg', 'loss_obj', 'truth', 'refiner'],
            type='RTMDetInsSepBNHead',
            stacked_convs=2,
            norm_cfg=dict(_delete_=True, type='BN'),
            act_cfg=dict(type='SiLU'),
            anchor_generator=dict(type='MlvlPointGenerator', offset=0, strides=[8, 16, 32]),
            bbox_coder=dict(type='DistancePointBBoxCoder'),
            loss_cls=dict(_delete_=True, type='QualityFocalLoss', use_sigmoid=True),
            loss_bbox=dict(type='GIoULoss', loss_weight=2.0),
            loss_mask=dict(type='DiceLoss', loss_weight=2.0, eps=5e-6),
        ),
        train_cfg=dict(
            assigner=dict(_delete_=True, type='DynamicSoftLabelAssigner'),
            allowed_border=-1,
            pos_weight=-1,
        ),
        test_cfg=dict(
            score_thr=0.05,
            nms_pre=1000,
            max_per_img=100,  # Each detection is a mask of the whole image.
            min_bbox_size=0,
            nms=dict(iou_threshold=0.6),
            mask_thr_binary=0.5,
        ),
    ),
    optim_wrapper=dict(
        paramwise_cfg=dict(bypass_duplicate=True),  # The levels share their towers.
    ),
    default_hooks=dict(dwa=None),
)
