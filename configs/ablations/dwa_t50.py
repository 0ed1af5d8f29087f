# Table III: DWA at T = 50, with the ratio to the mean loss (Eq. 8).
_base_ = '../yolox_s_crrs.py'

default_hooks = dict(dwa=dict(type='DWAHook', temperature=50, ratio='mean'))
