# Fine-tunes `street` on a CPU, and keeps its views and what it tolerates in cameras' frames.
_base_ = ['./dinov2_s_crrs_cpu.py', '../_base_/recipes/cameras.py']

warm_start = 'street'
views = 'auto'
optim_wrapper = dict(optimizer=dict(lr=1.5e-3))
