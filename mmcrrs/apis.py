"""Training, testing and inference from Python."""

from .config.loading import load_config, parse_options
from .data_tools.inspection import inspect_dataset
from .data_tools.new_config import make_config
from .engine.box_checkpoint import convert_box_checkpoint
from .engine.running import run_test, run_training
from .evaluation.scoring import score_predictions
from .inference.inferencer import PolygonInferencer
from .inference.onnx_model import export_onnx
from .inference.predicting import run_prediction
from .inference.safe_model import import_modules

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
