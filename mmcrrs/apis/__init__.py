"""Training, testing and inference from Python."""

from .conversion import convert_box_checkpoint
from .inferencer import PolygonInferencer
from .inspection import inspect_dataset
from .new_config import make_config
from .onnx_model import export_onnx
from .predicting import run_prediction
from .running import load_config, parse_options, run_test, run_training
from .safe_model import import_modules
from .scoring import score_predictions

__all__ = [
    'PolygonInferencer',
    'convert_box_checkpoint',
    'export_onnx',
    'import_modules',
    'inspect_dataset',
    'load_config',
    'make_config',
    'parse_options',
    'run_prediction',
    'run_test',
    'run_training',
    'score_predictions',
]
