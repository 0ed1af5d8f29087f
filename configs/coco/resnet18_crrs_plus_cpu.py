# resnet18_crrs_cpu.py with the plus recipe.
_base_ = ['./resnet18_crrs_cpu.py', '../_base_/recipes/plus.py']

max_epochs = 18
default_hooks = dict(checkpoint=dict(interval=1))
