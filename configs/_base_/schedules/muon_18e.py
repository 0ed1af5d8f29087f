# The short schedule with Muon and no EMA, for small layers on frozen features.
_base_ = './adamw_18e.py'

optim_wrapper = dict(optimizer=dict(type='MuonAdamW', lr=5e-3))
custom_hooks = [dict(type='SyncNormHook', priority=48)]
