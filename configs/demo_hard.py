# The demo's model on `tools/make_demo_data.py data/hard --images 1600 --width 320 --hard`: a base
# for `ablate.py` on which the rows differ after a few minutes on one core.
_base_ = './demo.py'

_data = dict(dataset=dict(data_root='data/hard', val_ratio=0.35))
train_dataloader = dict(_data, batch_size=4)
val_dataloader = test_dataloader = _data
del _data

train_cfg = dict(max_epochs=3, val_interval=3)
_base_.param_scheduler[0].update(end=0.125)
_base_.param_scheduler[1].update(begin=0.125, end=3)

# Ten updates an epoch. At one, DWA would act on the last epoch alone.
default_hooks = dict(dwa=dict(by_epoch=False, interval=26))
