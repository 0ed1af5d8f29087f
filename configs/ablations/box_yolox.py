# Stock box YOLOX with the same network, data and schedule. The metric scores its boxes against
# the same outlines, which shows what polygons gain.
_base_ = '../yolox_s_crrs.py'

# The head is edited in place, so that it keeps the widths and classes of whichever base it has.
for _key in ('num_rays', 'loss_reg', 'truth', 'refiner'):
    _base_.model.bbox_head.pop(_key, None)
del _key
model = dict(
    bbox_head=dict(
        type='YOLOXHead', loss_obj=dict(loss_weight=1.0), loss_cls=dict(loss_weight=1.0)
    ),
    train_cfg=dict(assigner=dict(_delete_=True, type='SimOTAAssigner', center_radius=2.5)),
)
default_hooks = dict(dwa=None)
