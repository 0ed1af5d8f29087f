"""The tools as functions, with the types that they return."""

from .config.loading import load_config, parse_options
from .data_tools.convert import Summary, convert_dataset
from .data_tools.inspection import Inspection, inspect_dataset
from .data_tools.make_config import make_config
from .data_tools.outlining import Outlining, outline_boxes
from .data_tools.warp_dataset import warp_dataset
from .engine.box_checkpoint import convert_box_checkpoint
from .engine.running import run_test, run_training
from .errors import InputError
from .evaluation.scoring import score_predictions
from .inference.inferencer import PolygonInferencer
from .inference.onnx_model import export_onnx
from .inference.predicting import PredictionReport, run_prediction
from .inference.safe_model import import_modules

__all__ = [
    'InputError',
    'Inspection',
    'Outlining',
    'PolygonInferencer',
    'PredictionReport',
    'Summary',
    'convert_box_checkpoint',
    'convert_dataset',
    'export_onnx',
    'import_modules',
    'inspect_dataset',
    'load_config',
    'make_config',
    'outline_boxes',
    'parse_options',
    'run_prediction',
    'run_test',
    'run_training',
    'score_predictions',
    'warp_dataset',
]
