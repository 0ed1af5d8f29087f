# resnet18_crrs_cpu.py, with three photos in four rendered through WoodScape's front lens.
_base_ = './resnet18_crrs_cpu.py'

pipeline_steps = dict(RandomFisheye=dict(after='LoadOutlines', scale=(256, 256), prob=0.75))
