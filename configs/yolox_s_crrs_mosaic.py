# The paper's detector with YOLOX's mosaic, which the paper left out, until the last 15 epochs.
_base_ = './yolox_s_crrs.py'

mosaic = dict(scaling_ratio_range=(0.5, 1.5), max_shear_degree=2, max_aspect_ratio=1)
