# The DINOv2 recipe on a CPU, for ordinary photos that are to teach a model for cameras.
_base_ = ['./dinov2_s_crrs_cpu.py', '../_base_/recipes/cameras.py']
