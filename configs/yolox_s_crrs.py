# The CRRS paper's detector: YOLOX-s with 24 rays, concentric rectangles and Poly IoU, DWA at
# T = 20 with the mean ratio, 500 epochs, and a batch of 32 over two GPUs.
_base_ = [
    './_base_/models/yolox_s.py',
    './_base_/datasets/woodscape.py',
    './_base_/schedules/sgd_500e.py',
    './_base_/runtime.py',
]
