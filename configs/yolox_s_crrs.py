# The CRRS paper's detector: YOLOX-s with 24 rays, concentric rectangles and Poly IoU, DWA at
# T = 20 with the mean ratio, 500 epochs, and a batch of 32 over two GPUs.
_base_ = [
    './_base_/yolox_s.py',
    './_base_/woodscape.py',
    './_base_/schedule_500e.py',
    './_base_/runtime.py',
]
