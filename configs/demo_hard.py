# The demo's model on `tools/make_demo_data.py data/hard --images 1600 --width 320 --hard`: a base
# for `ablate.py` on which the rows differ after a few minutes on one core.
_base_ = './demo.py'

data_source = dict(data_root='data/hard', val_ratio=0.35)
max_epochs = 3
train_dataloader = dict(batch_size=4)
# Ten updates an epoch. At one, DWA would act on the last epoch alone.
default_hooks = dict(dwa=dict(by_epoch=False, interval=26))
