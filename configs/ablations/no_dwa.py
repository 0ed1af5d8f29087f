# Fixed loss weights.
_base_ = '../yolox_s_crrs.py'

default_hooks = dict(dwa=None)
