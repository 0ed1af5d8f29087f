# The paper's detector, started from MMDetection's COCO YOLOX-s and not from scratch. COCO has all
# eight classes by name. The schedule is the paper's; shorten it with --max-epochs.
_base_ = './yolox_s_crrs.py'

warm_start = (
    'https://download.openmmlab.com/mmdetection/v2.0/yolox/yolox_s_8x8_300e_coco/'
    'yolox_s_8x8_300e_coco_20211121_095711-4592a793.pth'
)
