# The paper's detector on WoodScape at its own 1280x966, padded to 1280x992. At 640 px the average
# traffic light shrinks to 7x11.
_base_ = './yolox_s_crrs.py'

model = dict(data_preprocessor=dict(batch_augments=None))  # It would shrink half the batches.
# An image has three times the pixels. The learning rate follows the batch size.
train_dataloader = dict(batch_size=8)

for _loader in (_base_.train_dataloader, _base_.val_dataloader, _base_.test_dataloader):
    for _step in _loader.dataset.pipeline:
        if _step.type == 'Resize':
            _step.scale = (1280, 966)
        elif _step.type == 'Pad':
            _step.update(size=None, size_divisor=32)
        elif _step.type == 'CenteredAffine':
            # Rotation alone, about the optical centre: the lens could have taken the result.
            _step.update(max_translate_ratio=0, max_aspect_ratio=1)
del _loader, _step
