# Table III: DWA at T = 1, with the ratio to the mean loss (Eq. 8).
_base_ = '../yolox_s_crrs.py'

default_hooks = dict(dwa=dict(type='DWAHook', temperature=1, ratio='mean'))
