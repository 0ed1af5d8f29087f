# Train on crops around objects, and test on whole images without padding them to a square.
# `img_scale` then sets how large the objects appear, and not what a training step costs.
recipe_crops = dict(
    model=dict(data_preprocessor=dict(batch_augments=None)),
    mosaic=False,
    pipeline_steps=dict(
        CenteredAffine=None,
        ObjectCrop=dict(after='Resize', crop_size=(384, 384)),
        Pad=dict(size=None, size_divisor=32),
    ),
)
