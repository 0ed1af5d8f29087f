# Frozen DINOv2-small features under a small neck, the CRRS head and a contour refiner.
_base_ = './imagenet_inputs.py'

model = dict(
    backbone=dict(_delete_=True, type='HubBackbone', name='facebook/dinov2-small'),
    neck=dict(
        _delete_=True,
        type='PatchNeck',
        in_channels=1152,
        hidden=256,
        out_channels=64,
        fine_channels=24,
        dropout=0.1,
    ),
    bbox_head=dict(
        in_channels=64,
        feat_channels=64,
        stacked_convs=1,
        truth='outline',
        refiner=dict(type='ContourRefiner', fine_channels=24, hidden=96),
        loss_reg=[dict(type='ConcentricRectLoss', loss_weight=0.5), dict(type='PolyIoULoss')],
        loss_obj=dict(loss_weight=3.0),
        loss_cls=dict(loss_weight=3.0),
    ),
)

recipe_fixed_weights = dict(default_hooks=dict(dwa=None))
