"""Polygon detection for fisheye images.

Where MMDetection is installed, importing this registers every part in its registries. Elsewhere it
still predicts from an ONNX file.
"""

from importlib.util import find_spec

from .collector import collector_paused
from .version import __version__

if not find_spec('cv2'):
    raise ImportError(
        "mmcrrs needs OpenCV. Run `pip install '/path/to/mmcrrs[predict]'` to predict from ONNX "
        "files, or `pip install '/path/to/mmcrrs[lite]'` to train too."
    )

with collector_paused(lasting=True):
    if find_spec('mmdet'):
        from . import plugin  # noqa: F401
    from . import apis
    from .apis import Detections, PolygonInferencer, Predictor, Result, Rig, load_model

__all__ = [
    'Detections',
    'PolygonInferencer',
    'Predictor',
    'Result',
    'Rig',
    '__version__',
    'apis',
    'load_model',
]
