# Crops as cameras and their views give them: turned, bent, small, blurred, grey and noisy.
# It follows recipes/crops.py.
_crop = dict(type='ObjectCrop', crop_size=(352, 352), scaling_ratio_range=(0.5, 1.25))
_bend = dict(type='RandomFisheye', scale=(1280, 1280), field_of_view=(70, 110), max_tilt=70)
recipe_cameras = dict(
    pipeline_steps=dict(
        ObjectCrop=None,
        RandomChoice=dict(
            after='Resize',
            prob=[0.64, 0.14, 0.14, 0.08],
            transforms=[
                [dict(_crop, max_rotate_degree=10)],
                [dict(_crop, max_rotate_degree=45)],
                [dict(_crop, max_rotate_degree=180)],
                [_bend, dict(_crop, prob=1, max_rotate_degree=20)],
            ],
        ),
        RandomDegrade=dict(after='YOLOXHSVRandomAug'),
    )
)
