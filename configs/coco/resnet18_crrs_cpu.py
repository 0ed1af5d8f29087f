# The paper's head and losses on an ImageNet ResNet-18, for people in COCO-format photos on a CPU.
_base_ = [
    '../_base_/models/resnet18.py',
    '../_base_/datasets/coco_people.py',
    '../_base_/schedules/adamw_18e.py',
    '../_base_/recipes/cpu.py',
    '../_base_/runtime.py',
]

img_scale = (256, 256)
max_epochs = 12
