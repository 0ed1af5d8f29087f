# PolarMask's loss. It sees only the radii, so a second term trains the centre.
_base_ = '../yolox_s_crrs.py'

model = dict(
    bbox_head=dict(
        loss_reg=[
            dict(type='PolarIoULoss', loss_weight=23 / 2),
            dict(type='CenterDistanceLoss', loss_weight=23 / 2),
        ]
    )
)
