# Crops as cameras and their views give them: turned, bent, small, blurred, grey and noisy.
# It follows recipes/crops.py.
_crop = dict(type='ObjectCrop', crop_size=(352, 352), scaling_ratio_range=(0.5, 1.25))
_bend = dict(
    type='RandomFisheye',
    scale=(1280, 1280),
    field_of_view=(70, 110),
    max_tilt=70,
    pass_calibrated=True,
)
# Four images at under half their size, for objects as small as a traffic camera's.
_shrink = dict(
    type='CachedMosaic', img_scale=(256, 256), center_ratio_range=(1, 1), max_cached_images=10
)
recipe_cameras = dict(
    pipeline_steps=dict(
        ObjectCrop=None,
        RandomChoice=dict(
            after='Resize',
            prob=[9 / 16, 1 / 8, 1 / 8, 1 / 16, 1 / 8],
            transforms=[
                [dict(_crop, max_rotate_degree=10)],
                [dict(_crop, max_rotate_degree=45)],
                [dict(_crop, max_rotate_degree=180)],
                [_bend, dict(_crop, prob=1, max_rotate_degree=20)],
                [_shrink, dict(_crop, scaling_ratio_range=(0.7, 1.2), max_rotate_degree=30)],
            ],
        ),
        RandomDegrade=dict(after='YOLOXHSVRandomAug'),
    )
)
