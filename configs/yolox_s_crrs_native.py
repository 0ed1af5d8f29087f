# The paper's detector on WoodScape at its own 1280x966, padded to 1280x992. At 640 px the average
# traffic light shrinks to 7x11.
_base_ = './yolox_s_crrs.py'

model = dict(data_preprocessor=dict(batch_augments=None))  # It would shrink half the batches.
# An image has three times the pixels. The learning rate follows the batch size.
train_dataloader = dict(batch_size=8)

pipeline_steps = dict(
    Resize=dict(scale=(1280, 966)),
    Pad=dict(size=None, size_divisor=32),
    # Rotation alone, about the optical centre: the lens could have taken the result.
    CenteredAffine=dict(max_translate_ratio=0, max_aspect_ratio=1),
)
