# The scenes of `tools/make_demo_data.py data/demo --width 320`, which have WoodScape's layout.
_base_ = './woodscape.py'

data_source = dict(data_root='data/demo', val_ratio=0.15)
img_scale = (320, 256)
