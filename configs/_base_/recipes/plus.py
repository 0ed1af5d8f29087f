# The plus recipe: a refiner, IoU against the full outlines, 36 rays, more weight on the scores, and
# mosaic. docs/plus.md shows what each adds.
recipe_plus = dict(
    model=dict(
        bbox_head=dict(
            num_rays=36,
            truth='outline',
            refiner=dict(type='RayRefiner'),
            loss_reg=[dict(type='ConcentricRectLoss', loss_weight=0.33), dict(type='PolyIoULoss')],
            loss_obj=dict(loss_weight=3.0),
            loss_cls=dict(loss_weight=3.0),
        )
    ),
    mosaic=dict(scaling_ratio_range=(0.6, 1.4)),
)
