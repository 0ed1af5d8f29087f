# Stock box YOLOX with the same network, data and schedule. The metric scores its boxes against
# the same outlines, which shows what polygons gain.
_base_ = '../yolox_s_crrs.py'

model = dict(
    bbox_head=dict(
        _delete_=['num_rays', 'loss_reg', 'truth', 'refiner'],  # The widths and classes stay.
        type='YOLOXHead',
        loss_obj=dict(loss_weight=1.0),
        loss_cls=dict(loss_weight=1.0),
    ),
    train_cfg=dict(assigner=dict(_delete_=True, type='SimOTAAssigner', center_radius=2.5)),
)
default_hooks = dict(dwa=None)
