# resnet18_crrs_cpu.py, with three photos in four rendered through WoodScape's front lens.
_base_ = './resnet18_crrs_cpu.py'

# The transform goes after LoadImageFromFile and LoadOutlines.
_dataset = _base_.train_dataloader.dataset
_fisheye = dict(type='RandomFisheye', scale=(256, 256), prob=0.75)
_dataset.pipeline = [*_dataset.pipeline[:2], _fisheye, *_dataset.pipeline[2:]]
del _dataset, _fisheye
